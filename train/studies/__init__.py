"""The studies of `robot-nav reproduce`: what each trains, and the page that it ends with."""
