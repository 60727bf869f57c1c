"""The frame-based networks that EvAn's paper is compared with, sized to train on a CPU."""
