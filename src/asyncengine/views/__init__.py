"""Plans, states and schemas as text for people and JSON for programs."""
