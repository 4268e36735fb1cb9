# In `perdure chat`, write: What did each region sell? @sales.xlsx
name: analyst
description: Answers questions on an uploaded workbook, and checks the figures before it gives them.
chat: analysis

roles:
  analyst:
    description: Works out answers with pandas.
    instructions: >-
      Answer the question from the workspace's files, by running Python on all the rows of a sheet. Never estimate.
      As proof that you read it whole, give the sheet's number of data rows, and the total of each numeric column that
      you used, both before any filter. If you save a file for the user, put its link in the answer.
    sandbox: {timeout: 2m}
    skills: true
    proposes_skills: true
    max_tool_calls: 12
    output: Finding

flows:
  analysis:
    nodes:
      sheets: {tool: describe_sheets}
      finding: {role: analyst, with: {sheets: "{{ sheets.outline }}"}}
      check: {tool: check_finding, with: {finding: "{{ finding }}", sheets: "{{ sheets.facts }}"}}
      answer:
        reply:
          en: "{{ finding.answer }}\n\nChecked against {{ check }}."
          zh: "{{ finding.answer }}\n\n已核对：{{ check }}。"
      doubt:
        reply:
          en: "I am not giving that answer, since its figures failed a check. {{ check.error.message }}"
          zh: "结果未通过核对，因此不予给出。{{ check.error.message }}"
      plain:
        reply:
          en: "I can't work out an answer just now. This is what the files hold:\n\n{{ sheets.summary }}"
          zh: "暂时无法分析。文件概况如下：\n\n{{ sheets.summary }}"
      nothing:
        reply:
          en: "Please attach a workbook or a CSV file. {{ sheets.error.message }}"
          zh: "请上传 Excel 或 CSV 文件。{{ sheets.error.message }}"
    edges:
      - {from: input, to: sheets}
      - {from: sheets, to: finding}
      - {from: sheets, to: nothing, outcome: error}
      - {from: finding, to: check}
      - {from: finding, to: plain, outcome: error}
      - {from: check, to: answer}
      - {from: check, to: doubt, outcome: error}
