"""Options, questions and steps that several commands share."""
