"""The probe: random play that finds an environment's faults before training does."""
