name: wrapped
chat: clerk
models:
  default: {price: {input: 2, output: 10}, retries: 0}
  responses: {api: responses}
  anthropic: {api: anthropic}
  flaky: {retries: 0, fallback: anthropic}
limits:
  tenants: {poor: {tokens: 5/d}}
roles:
  clerk: {tools: [act]}
  private: {tools: [read], middleware: [redact]}
  senior: {tools: [read], permission_level: 3}
flows:
  act: {nodes: {n: {tool: act, with: "{{ input }}"}}, edges: [{from: input, to: n}], output: "{{ n }}"}
  read: {nodes: {n: {tool: read, with: "{{ input }}"}}, edges: [{from: input, to: n}], output: "{{ n }}"}
  once: {nodes: {n: {tool: once, with: "{{ input }}"}}, edges: [{from: input, to: n}], output: "{{ n }}"}
  plain: {nodes: {n: {tool: plain, with: "{{ input }}"}}, edges: [{from: input, to: n}], output: "{{ n }}"}
  hasty: {nodes: {n: {tool: read, with: "{{ input }}", timeout: 1, retries: 9}}, edges: [{from: input, to: n}], output: "{{ n }}"}
  as_clerk: {nodes: {n: {role: clerk}}, edges: [{from: input, to: n}]}
  as_private: {nodes: {n: {role: private}}, edges: [{from: input, to: n}]}
  as_senior: {nodes: {n: {role: senior}}, edges: [{from: input, to: n}]}
