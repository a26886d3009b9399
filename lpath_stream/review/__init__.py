"""The page on which people see incidents and label alerts, and `refit`, which learns from the labels."""
