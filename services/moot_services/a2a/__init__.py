"""Moot as an agent that other agents call, over A2A 1.0. A task is a campaign."""
