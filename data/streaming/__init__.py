"""From files to training data: decoding, caching and splitting."""
