"""The learners: approximators, target rules, replay, exploration and theory."""
