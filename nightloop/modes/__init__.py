"""Ways to work other than a backlog run: experiments, visible mode and `review`."""
