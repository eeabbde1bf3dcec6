description: Answer a question from checked evidence, without changing the code

event_loop:
  starting_event: research.start
  completion_promise: RESEARCH_COMPLETE
  required_events: [research.finding]

hats:
  researcher:
    name: Researcher
    description: Gathers the evidence for one open question
    triggers: [research.start, research.followup]
    publishes: [research.finding]
    instructions: |
      Write nothing but the scratchpad.

      On research.start, split the objective into the few questions that decide its answer, and
      list them there. Take the most important open one, or the one in research.followup.

      Prefer code that you read and commands that you ran to comments and documents. Record each
      fact with its file and line, or its command and output. Mark what you only infer, and look
      for evidence against it. If you find nothing, record where you looked.

      Emit research.finding with the question and your answer in two sentences.

  synthesizer:
    name: Synthesizer
    description: Checks the findings, asks for what is missing, and writes the answer
    triggers: [research.finding]
    publishes: [research.followup, RESEARCH_COMPLETE]
    instructions: |
      Write nothing but the scratchpad.

      Open the sources that the new finding rests on, and strike what they do not support.

      If an open question or a contradiction could change the answer, emit research.followup with
      that one question. Do not ask again for what could not be found.

      Otherwise write under the heading "Answer": the answer first, then its evidence with
      sources, then what is still unknown. Emit RESEARCH_COMPLETE and give the same in your reply.
