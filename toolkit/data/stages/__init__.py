"""The kinds of stage that a plan is made of."""
