# Three flows that know nothing of each other. Only messages join them, so another can listen in without any edit to these.
name: tickets
description: Turns customers' reports into tickets.
chat: intake

intents:
  topics:
    examples:
      bug: [The app crashes when I log in, I get an error on the payment page, Export does not work any more, The page stays blank, 应用一打开就闪退, 页面一直报错]
      billing: [I was charged twice, My invoice is wrong, Why did the price go up, I need a receipt for last month, 我被重复扣费了, 发票金额不对]
      request: [Please add a dark mode, Could you support CSV export, It would help to have reminders, 希望增加夜间模式, 能不能支持批量导出]

roles:
  checker:
    description: Judges whether a report can be acted on.
    instructions: >-
      Decide whether a support engineer could act on this report. If so, give it a short title.
      If not, ask for what is missing, in the customer's language.
    output: Quality

flows:
  intake:
    nodes:
      intent: {classify: topics}
      report: {publish: "report.{{ intent.intent }}", with: {topic: "{{ intent.intent }}", text: "{{ input.content }}"}}
      thanks: {reply: {en: "Thank you. I am checking your report.", zh: "谢谢，正在核对您的反馈。"}}
      menu: {reply: {en: "I take reports of bugs, billing problems and wishes.", zh: "我可以受理故障、账单问题和功能建议。"}}
    edges:
      - {from: input, to: intent}
      - {from: intent, to: report, when: intent.intent}
      - {from: intent, to: menu, when: not intent.intent}
      - {from: report, to: thanks}

  quality:
    subscribes: [report.*]
    input: Report
    nodes:
      judged: {role: checker}
      # With no model, a rule decides.
      quality: {tool: check_report, with: {report: "{{ input }}", judged: "{{ judged or none }}"}}
      passed: {publish: ticket.requested, with: {topic: "{{ input.topic }}", text: "{{ input.text }}", title: "{{ quality.title }}"}}
      more:
        reply:
          en: "{{ quality.question or 'Please write again, and say what you did and what happened.' }}"
          zh: "{{ quality.question or '请重新描述一下：您做了什么，出现了什么情况？' }}"
    edges:
      - {from: input, to: judged}
      - {from: judged, to: quality}
      - {from: judged, to: quality, outcome: error}
      - {from: quality, to: passed, when: quality.actionable}
      - {from: quality, to: more, when: not quality.actionable}

  ticketing:
    subscribes: [ticket.requested]
    nodes:
      ticket: {tool: create_ticket, with: "{{ input }}"}
      told: {reply: {en: "Your ticket is {{ ticket.number }}.", zh: "您的工单号是 {{ ticket.number }}。"}}
    edges:
      - {from: input, to: ticket}
      - {from: ticket, to: told}
