"""The engines that compute whole frames, and the checks that all engines agree."""
