name: support
description: The help desk of a shop that sells kitchen goods.
chat: support

intents:
  topics: {examples: intents.jsonl}

roles:
  service:
    description: Answers questions on orders, shipping and refunds.
    instructions_file: prompts/service.md
    permission_level: 2
    knowledge_scope: ^/kb/customer/
    tools: [list_orders, get_order, refund_order, search_knowledge]

flows:
  support:
    as: service
    nodes:
      intent: {classify: topics}
      search: {retrieve: "{{ input.content }}", top_k: 3, min_confidence: 0.02}
      answer: {role: service, with: {intent: "{{ intent.intent }}", passages: "{{ search.results }}"}}

      # The rest serves when no model is configured, or the model is down.
      request: {tool: read_request, with: {text: "{{ input.content }}"}}
      quote:
        reply:
          en: "I can't write an answer just now, so here is a quotation from our help pages: “{{ search.best }}” [1]"
          zh: "我暂时无法撰写回答，以下引用自帮助中心：“{{ search.best }}” [1]"
      menu:
        reply:
          en: "I found nothing on that in our help pages. I can look up an order, refund one, or answer questions on shipping, returns, payment and warranty."
          zh: "帮助中心里没有找到相关内容。我可以查询订单、办理退款，或回答配送、退货、付款和保修方面的问题。"
      orders: {tool: list_orders}
      which:
        reply:
          en: "{% if orders %}Which order do you mean? You have {{ orders | map(attribute='id') | join(', ') }}.{% else %}You have no orders yet.{% endif %}"
          zh: "{% if orders %}请问是哪个订单？您的订单有：{{ orders | map(attribute='id') | join('、') }}。{% else %}您还没有订单。{% endif %}"
      order: {tool: get_order, with: {order_id: "{{ request.order_id }}"}}
      status:
        reply:
          en: "Order {{ order.id }} ({{ order.item }}, ${{ order.total }}) is {{ order.status }}.{% if intent.intent == 'refund' and order.refundable %} For a refund, write “Refund order {{ order.id }}”.{% endif %}"
          zh: "订单 {{ order.id }}（{{ order.item }}，${{ order.total }}）{{ {'shipped': '已发货', 'delivered': '已送达', 'refunded': '已退款'}[order.status] }}。{% if intent.intent == 'refund' and order.refundable %}如需退款，请发送“退款 {{ order.id }}”。{% endif %}"
      refund: {tool: refund_order, with: {order_id: "{{ order.id }}", amount: "{{ order.refundable }}"}}
      refunded:
        reply:
          en: "I have refunded ${{ refund.amount }} for order {{ order.id }}. Your refund number is {{ refund.refund_id }}."
          zh: "订单 {{ order.id }} 已退款 ${{ refund.amount }}，退款单号 {{ refund.refund_id }}。"
      declined:
        reply:
          en: "A supervisor looked at the refund of order {{ order.id }}, and did not approve it."
          zh: "主管审核了订单 {{ order.id }} 的退款申请，未予批准。"
      no_orders: {reply: "{{ orders.error.message }}"}
      no_order: {reply: "{{ order.error.message }}"}
      no_refund: {reply: "{{ refund.error.message }}"}
    edges:
      - {from: input, to: intent}
      - {from: input, to: search}
      - {from: intent, to: answer, contract: {confidence: {type: number}}}
      - {from: search, to: answer}
      - {from: answer, to: request, outcome: error}
      - {from: request, to: order, when: request.order_id}
      - {from: request, to: orders, when: "not request.order_id and intent.intent in ['order_status', 'refund']"}
      - {from: request, to: quote, when: "not request.order_id and intent.intent not in ['order_status', 'refund'] and search.found"}
      - {from: request, to: menu, when: "not request.order_id and intent.intent not in ['order_status', 'refund'] and not search.found"}
      - {from: orders, to: which}
      - {from: order, to: refund, when: request.refund and order.refundable > 0}
      - {from: order, to: status, when: not request.refund or order.refundable == 0}
      - {from: refund, to: refunded}
      - {from: refund, to: declined, outcome: rejected}
      - {from: orders, to: no_orders, outcome: error}
      - {from: order, to: no_order, outcome: error}
      - {from: refund, to: no_refund, outcome: error}

  # A refund started by API, with no conversation: perdure run refund '{"order_id": "A1001"}' --user demo
  refund:
    public: true
    as: service
    input: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
    nodes:
      order: {tool: get_order, with: {order_id: "{{ input.order_id }}"}}
      refund: {tool: refund_order, with: {order_id: "{{ order.id }}", amount: "{{ order.refundable }}"}}
    edges:
      - {from: input, to: order}
      - {from: order, to: refund, when: order.refundable > 0}
    output: {refunded: "{{ refund.amount if refund else 0 }}"}
