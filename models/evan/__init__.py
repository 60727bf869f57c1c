"""EvAn (Annamalai, Chakraborty and Thakur, 2021): a sparse cGAN that predicts time surfaces."""
