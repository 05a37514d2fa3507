"""How often the first finding is right about real jobs with planted faults."""
