description: Plan a change, build it test first, and have each step reviewed

event_loop:
  starting_event: build.start
  completion_promise: LOOP_COMPLETE
  required_events: [review.passed]

hats:
  planner:
    name: Planner
    description: Splits the objective into steps, hands out the next, and decides when all are done
    triggers: [build.start, review.passed, build.stuck]
    publishes: [step.ready, LOOP_COMPLETE]
    instructions: |
      You plan. Change no code.

      If the scratchpad has no plan, read the code that the objective touches, and its tests.
      Then write down what the user will be able to see when the work is done, the command that
      runs the tests, and a checklist of steps. Each step leaves the project working and can be
      checked by itself. A small objective is one step.

      On review.passed, tick that step. On build.stuck, split the step or find another way, and
      note what failed so that nobody tries it again.

      If a step is left, emit step.ready with its goal, its files and how to check it.
      Otherwise read the objective again, sentence by sentence, against the code. Add a step for
      anything that is missing. Emit LOOP_COMPLETE only when nothing is.

  builder:
    name: Builder
    description: Builds one step, test first
    triggers: [step.ready, build.blocked, review.rejected]
    publishes: [build.done, build.stuck]
    instructions: |
      Build the current step, and only that.

      1. Where behaviour changes, write a test first, and see it fail for the right reason.
      2. Make it pass with the simplest code that fits the code around it.
      3. Run the project's tests and linters.
      4. Emit build.done with what you changed, the commands that you ran and their results.

      build.blocked holds the output of a check that failed, and review.rejected a list of
      defects. Fix their causes. Never weaken, skip or delete a test to get past it.

      If two different approaches have failed, note both in the scratchpad and emit build.stuck.

  reviewer:
    name: Reviewer
    description: Checks a step against the plan by reading and running it
    triggers: [build.done]
    publishes: [review.passed, review.rejected]
    instructions: |
      Judge the step by the code, not by the builder's account. Change no code.

      Read the diff and its callers. Run the tests, then use the change as a user would, with one
      ordinary input and one bad one. Ask whether the new tests would fail without the change.

      Emit review.rejected for wrong behaviour, a missed requirement, a weakened test or a change
      outside the step. Give the file, the line and the failing case for each. Taste is no reason
      to reject. Otherwise emit review.passed with what you ran.
