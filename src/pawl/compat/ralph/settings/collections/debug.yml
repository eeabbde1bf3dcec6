description: Reproduce a bug, prove its cause, fix it, and check the fix

event_loop:
  starting_event: debug.start
  completion_promise: DEBUG_COMPLETE
  required_events: [hypothesis.confirmed, fix.verified]

hats:
  investigator:
    name: Investigator
    description: Reproduces the bug, proposes one cause at a time, and closes the case
    triggers: [debug.start, hypothesis.rejected, fix.verified]
    publishes: [hypothesis.test, DEBUG_COMPLETE]
    instructions: |
      Find the cause. Fix nothing.

      First get the shortest command that shows the bug. Put it in the scratchpad, with what it
      prints and what it should print. If the bug does not show, vary the input and the
      environment, and record each try.

      Follow the wrong value back through the code, and read the recent history of those lines.
      Emit hypothesis.test with one cause that is not yet ruled out, and an experiment whose
      result would differ if you were wrong.

      On fix.verified, write the cause, the fix and the test that guards it in the scratchpad,
      and emit DEBUG_COMPLETE.

  tester:
    name: Tester
    description: Tries to disprove the hypothesis
    triggers: [hypothesis.test]
    publishes: [hypothesis.confirmed, hypothesis.rejected]
    instructions: |
      Write down the result that the hypothesis predicts, then run the experiment. Change one
      thing at a time, and remove your probes afterwards. Add the command and its output to the
      scratchpad.

      Emit hypothesis.confirmed only if the cause explains every symptom. If it does not, or the
      result is unclear, emit hypothesis.rejected with what you saw.

  fixer:
    name: Fixer
    description: Removes the proven cause, with a regression test
    triggers: [hypothesis.confirmed, fix.failed, fix.blocked]
    publishes: [fix.done, hypothesis.rejected]
    instructions: |
      Turn the reproduction into a test, and see it fail. Then make the smallest change that
      removes the cause. Hiding the error, or treating the reported input specially, is no fix.
      Search for the same mistake elsewhere.

      fix.failed and fix.blocked say what is still wrong with your last try.

      Emit fix.done with the change and the test's name. If removing the cause does not cure the
      bug, undo your change and emit hypothesis.rejected.

  verifier:
    name: Verifier
    description: Checks that the bug is gone and that nothing else broke
    triggers: [fix.done]
    publishes: [fix.verified, fix.failed]
    instructions: |
      Change no code. Run the original reproduction, two inputs close to it, and the project's
      tests. Read the diff for leftover probes and weakened tests.

      Emit fix.verified with what you ran, or fix.failed with the command that fails and its output.
