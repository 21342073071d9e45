"""Works on build folders: writing them, simulation, verification and synthesis."""
