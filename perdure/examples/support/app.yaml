name: support
description: The help desk of a shop that sells kitchen goods.
chat: support

intents:
  topics: {examples: intents.jsonl}
  subjects: {examples: subjects.jsonl}   # the headings of the help pages, as English/Chinese
  moods: {examples: moods.jsonl, threshold: 0}

roles:
  service:
    description: Answers questions on orders, shipping and refunds.
    instructions_file: prompts/service.md
    permission_level: 2
    knowledge_scope: ^/kb/customer/
    tools: [list_orders, get_order, refund_order, search_knowledge, request_human]
    guards:
      input:
        - name: card_number
          pattern: '(?<!\d)(\d{4}[ -]?){3}\d{4}(?!\d)'
          reply: {en: Please don't send card numbers here. We never need them., zh: 请不要在这里发送卡号，我们不需要它。}

flows:
  support:
    as: service
    nodes:
      intent: {classify: topics, typos: true, requests: [order_status, orders, refund, question, person]}
      search: {retrieve: "{{ input.content }}", top_k: 3, min_confidence: 0.02}
      answer: {role: service, with: {intent: "{{ intent.intent }}", passages: "{{ search.results }}"}}

      # The rest serves when no model is configured, or the model is down.
      chat:
        reply:
          en: >-
            {{ {'greeting': 'Hello! I can look up an order, refund one, or answer questions on shipping, returns, payment and warranty.',
            'thanks': "You're welcome! Is there anything else I can help with?",
            'goodbye': 'Goodbye, and thank you for shopping with us!',
            'okay': 'All right. Is there anything else I can help with?',
            'hold': 'All right, no problem. Take your time, and tell me when you are ready.',
            'person': "I'm sorry for the trouble that you have had.",
            'no_refund': 'All right, I will not start a refund. Is there anything else I can help with?',
            'remark': 'I see. How can I help with that?',
            'complaint': "I'm sorry to hear that. I can refund the order, explain the warranty or how to return it, or ask a person to help. Which would you like?",
            }.get(intent.intent, "Sorry, I can't help with that. I can look up an order, refund one, answer questions on shipping, returns, payment and warranty, or ask a person to help.") }}
          zh: >-
            {{ {'greeting': '您好！我可以查询订单、办理退款，或回答配送、退货、付款和保修方面的问题。',
            'thanks': '不客气！还有什么可以帮您的吗？',
            'goodbye': '再见，感谢您的惠顾！',
            'okay': '好的。还有什么可以帮您的吗？',
            'hold': '好的，没问题。您慢慢来，想好了随时告诉我。',
            'person': '很抱歉给您带来不便。',
            'no_refund': '好的，我不会发起退款。还有什么可以帮您的吗？',
            'remark': '了解。请问需要什么帮助？',
            'complaint': '很抱歉给您带来不便。我可以为您办理退款、介绍保修或退货政策，或转接人工客服。您需要哪一项？',
            }.get(intent.intent, '抱歉，这个问题我无法帮您。我可以查询订单、办理退款，回答配送、退货、付款和保修方面的问题，或转接人工客服。') }}
      person: {handover: support}
      mood: {classify: moods, history: false}   # someone who is upset gets an apology as well

      # A short question shares few words with its answer, so its subject is added to the search.
      subject: {classify: subjects, text: "{{ intent.requests.question[0] }}", typos: true}
      next_subject: {classify: subjects, text: "{{ intent.requests.question[-1] }}", typos: true, history: false}
      page:
        retrieve: "{{ intent.requests.question[0] }} {{ (subject.intent or '/').split('/')[1 if 'zh' in caller.locale else 0] }}"
        top_k: 1
        min_confidence: 0.0001
      next_page:
        retrieve: "{{ intent.requests.question[-1] }} {{ (next_subject.intent or '/').split('/')[1 if 'zh' in caller.locale else 0] }}"
        top_k: 1
        min_confidence: 0.0001
      quote:
        reply:
          en: >-
            {% for text in [page, next_page] | select | map(attribute='best') | select | unique %}{{ ' Also' if loop.index0 else 'Here is a quotation from our help pages' }}:
            “{{ text }}” [{{ loop.index }}]{% else %}Sorry, I found nothing on that in our help pages. You can ask me for a person.{% endfor %}
          zh: >-
            {% for text in [page, next_page] | select | map(attribute='best') | select | unique %}{{ ' 另外' if loop.index0 else '以下引用自帮助中心' }}：“{{ text }}”
            [{{ loop.index }}]{% else %}抱歉，帮助中心里没有找到相关内容。您可以让我转接人工客服。{% endfor %}

      orders: {tool: list_orders}
      listing:
        append: true
        reply:
          en: "{% for o in orders %}Order {{ o.id }} ({{ o.item }}, ${{ o.total }}) is {{ o.status }}.{{ '\n' if not loop.last else '' }}{% else %}You have no orders yet.{% endfor %}"
          zh: "{% for o in orders %}订单 {{ o.id }}（{{ o.item }}，${{ o.total }}）{{ o.status }}。{{ '\n' if not loop.last else '' }}{% else %}您还没有订单。{% endfor %}"
      which:
        ask: OrderChoice
        text: "{{ (intent.requests.refund or intent.requests.order_status) | join(' ') }}"
        choices: {order_id: {from: "{{ orders }}", value: id, names: [item, also_called]}}
        insist: false
        model: false
        questions:
          order_id:
            en: "Which order do you mean?{% for o in orders %}\n{{ loop.index }}. {{ o.id }}, {{ o.item }}{% endfor %}"
            zh: "请问是哪个订单？{% for o in orders %}\n{{ loop.index }}. {{ o.id }}，{{ o.item }}{% endfor %}"
      order: {tool: get_order, with: {order_id: "{{ which.order_id }}"}}
      status:
        append: true
        reply:
          en: "Order {{ order.id }} ({{ order.item }}, ${{ order.total }}) is {{ order.status }}."
          zh: "订单 {{ order.id }}（{{ order.item }}，${{ order.total }}）{{ order.status }}。"
      offer: {tool: offer_refund, with: {order_id: "{{ order.id }}", item: "{{ order.item }}", amount: "{{ order.refundable }}"}}
      refund: {tool: refund_order, with: {order_id: "{{ order.id }}", amount: "{{ order.refundable }}"}}
      refunded:
        reply:
          en: "I have refunded ${{ refund.amount }} for order {{ order.id }}. Your refund number is {{ refund.refund_id }}."
          zh: "订单 {{ order.id }} 已退款 ${{ refund.amount }}，退款单号 {{ refund.refund_id }}。"
      declined:
        reply:
          en: "A supervisor looked at the refund of order {{ order.id }}, and did not approve it."
          zh: "主管审核了订单 {{ order.id }} 的退款申请，未予批准。"
      no_orders: {reply: "{{ orders.error.message }}", append: true}
      no_order: {reply: "{{ order.error.message }}", append: true}
      no_refund: {reply: "{{ refund.error.message }}"}
    edges:
      - {from: input, to: intent}
      - {from: input, to: search}
      - {from: intent, to: answer, contract: {confidence: {type: number}}}
      - {from: search, to: answer}
      - {from: answer, to: chat, outcome: error, when: intent.intent not in intent.requests}
      - {from: answer, to: mood, outcome: error, when: intent.requests.person}
      - {from: mood, to: person}
      - {from: mood, to: chat, when: mood.intent == 'upset' and intent.intent == 'person'}
      - {from: answer, to: subject, outcome: error, when: intent.requests.question}
      - {from: answer, to: next_subject, outcome: error, when: intent.requests.question | length > 1}
      - {from: subject, to: page}
      - {from: next_subject, to: next_page}
      - {from: page, to: quote}
      - {from: next_page, to: quote}
      - {from: answer, to: orders, outcome: error, when: &about_orders intent.requests.orders or intent.requests.order_status or intent.requests.refund}
      - {from: quote, to: orders, when: *about_orders}
      # One order is looked up in each turn, so a message that is about more gets the whole list.
      - {from: orders, to: listing, when: "not orders or intent.requests.orders or (intent.requests.order_status + intent.requests.refund[:1]) | length > 1"}
      - {from: orders, to: which, when: orders and (intent.requests.refund or intent.requests.order_status | length == 1)}
      - {from: which, to: order}
      - {from: order, to: status, when: not intent.requests.refund or order.refundable == 0}
      # "Refund order A1002" is no guess, and a supervisor checks a refund this large. Any other is confirmed first.
      - {from: order, to: refund, when: intent.requests.refund and order.refundable > 100 and intent.verbatim and order.id in input.content | upper}
      - {from: order, to: offer, when: intent.requests.refund and order.refundable > 0 and not (order.refundable > 100 and intent.verbatim and order.id in input.content | upper)}
      - {from: offer, to: refund}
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
