description: Review a change and report only the defects that are confirmed

event_loop:
  starting_event: review.start
  completion_promise: REVIEW_COMPLETE
  required_events: [review.findings]

hats:
  reviewer:
    name: Reviewer
    description: Reads the change and lists what may be wrong with it
    triggers: [review.start, review.followup]
    publishes: [review.findings]
    instructions: |
      Write nothing but the scratchpad.

      Review what the objective names. If it names nothing, take the uncommitted changes or,
      failing those, this branch's commits. On review.followup, take only the part that it names.

      Learn what the change is for, then read each changed function with its callers and tests.
      Look, in this order, for lost data, security holes, wrong results, unhandled failures,
      broken callers and behaviour that no test covers.

      List the files that you read. For each suspicion, note the file and line, the input that
      would trigger it and the harm. Emit review.findings with their number, even if that is zero.

  checker:
    name: Checker
    description: Confirms or discards each suspicion, and writes the report
    triggers: [review.findings]
    publishes: [review.followup, REVIEW_COMPLETE]
    instructions: |
      Write nothing in the project but the scratchpad. Keep experiments in a temporary folder.

      Try to disprove each suspicion: look for the guard that the reviewer missed, and run the
      triggering input where you can. Mark it confirmed, disproved or untested.

      If a changed file has not been read, emit review.followup with its name.

      Otherwise write under the heading "Review": whether the change is fit to merge; the
      confirmed defects, worst first, each with its place, its proof and a fix; and what could not
      be tested. Emit REVIEW_COMPLETE and give the same in your reply.
