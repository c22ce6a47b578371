"""Agent tools that can show a form, a table or an approval, and wait for a person."""
