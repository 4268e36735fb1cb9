name: claims
description: Takes expense claims with a receipt, and pays them.
chat: desk

intents:
  topics:
    examples:
      file_claim:
        - I want to file a claim
        - I'd like to make a claim
        - Please reimburse this receipt
        - Start a new claim on policy P-1001
        - I need to claim an expense
        - Here is my receipt, please pay it
        - 我要理赔
        - 我想申请报销
        - 帮我提交一笔理赔申请
      question:
        - How long does a claim take?
        - What does my policy cover?
        - Which receipts do you accept?
        - How will I be paid?
        - Is there a limit?
        - Why does someone have to check it?
        - 理赔需要多久？
        - 可以用哪些票据？
        - 赔款怎么支付？

roles:
  advisor:
    description: Answers questions on claims.
    instructions: >-
      You answer questions on expense claims, briefly, from the help pages alone and in the customer's language.
      To file one, the customer can write "I want to file a claim".
    knowledge_scope: ^/kb/
  clerk:
    description: Holds the permission to pay. No model plays this role.
    permission_level: 3

flows:
  desk:
    nodes:
      intent: {classify: topics}
      details:
        ask: ClaimRequest
        questions:
          policy_id: {en: "What is your policy number? It looks like P-1001.", zh: "请提供保单号，例如 P-1001。"}
          receipt: {en: "Please attach a photo or PDF of the receipt.", zh: "请上传票据的照片或 PDF。"}
      filed: {start: claim, with: "{{ details }}"}
      search: {retrieve: "{{ input.content }}", as: advisor, min_confidence: 0.02}
      answer: {role: advisor, with: {passages: "{{ search.results }}"}}
      quote:
        reply:
          en: "{% if search.found %}Here is a quotation from our help pages: “{{ search.best }}” [1]{% else %}I found nothing on that. To start a claim, write “I want to file a claim”.{% endif %}"
          zh: "{% if search.found %}以下引用自帮助中心：“{{ search.best }}” [1]{% else %}没有找到相关内容。如需理赔，请发送“我要理赔”。{% endif %}"
    edges:
      - {from: input, to: intent}
      - {from: intent, to: details, when: intent.intent == "file_claim" or input.files}
      - {from: intent, to: search, when: intent.intent != "file_claim" and not input.files}
      - {from: details, to: filed}
      - {from: search, to: answer}
      - {from: answer, to: quote, outcome: error}

  claim:
    input: ClaimRequest
    as: clerk
    public: true
    nodes:
      upload: {tool: take_upload, with: {policy_id: "{{ input.policy_id }}", file: "{{ input.receipt }}"}}
      receipt: {tool: read_receipt, with: {file: "{{ input.receipt }}"}}
      rules: {tool: check_cover, with: {upload: "{{ upload }}", receipt: "{{ receipt }}"}}
      check:
        review: adjusters
        with:
          amount: "{{ rules.amount }}"
          currency: "{{ rules.currency }}"
          reasons: "{{ rules.reasons }}"
          policy_id: "{{ input.policy_id }}"
          file: "{{ input.receipt }}"
          receipt: "{{ receipt }}"
        editable: {amount: {type: number, exclusiveMinimum: 0, multipleOf: 0.01}}
        remind: 1d
        due: 2d
        escalate_to: managers
      pay:
        tool: pay_claim
        with: {policy_id: "{{ input.policy_id }}", amount: "{{ check.values.amount if check else rules.amount }}"}
      sms:
        tool: send_text
        with:
          type: claim.paid
          data: {to: "{{ caller.user }}", text: "We have paid {{ pay.currency }} {{ pay.amount }} on policy {{ input.policy_id }}."}
      archive:
        tool: archive_claim
        with:
          subject: "Claim paid: {{ pay.payment_id }}, policy {{ input.policy_id }}"
          body: "Payment: {{ pay }}\nReceipt: {{ receipt }}\nRules: {{ rules }}\nReview: {{ check or 'none' }}\n"
          attachments: ["{{ input.receipt }}"]
      paid:
        reply:
          en: "Your claim is paid: {{ pay.currency }} {{ pay.amount }}, payment {{ pay.payment_id }}."
          zh: "您的理赔已支付：{{ pay.currency }} {{ pay.amount }}，付款编号 {{ pay.payment_id }}。"
      declined:
        reply:
          en: "An adjuster looked at your claim, and did not approve it."
          zh: "理赔员审核了您的申请，未予批准。"
    edges:
      - {from: input, to: upload}
      - {from: upload, to: receipt}
      - {from: receipt, to: rules}
      - {from: rules, to: pay, when: rules.channel == "fast"}
      - {from: rules, to: check, when: rules.channel == "manual"}
      - {from: check, to: pay}
      - {from: check, to: declined, outcome: rejected}
      - {from: pay, to: sms}
      - {from: pay, to: archive}
      # A payment stands even if no one could be told of it.
      - {from: sms, to: paid}
      - {from: sms, to: paid, outcome: error}
      - {from: archive, to: paid}
      - {from: archive, to: paid, outcome: error}
    output:
      paid: "{{ pay is not none }}"
      amount: "{{ pay.amount if pay else none }}"
      channel: "{{ rules.channel }}"
      reasons: "{{ rules.reasons }}"
