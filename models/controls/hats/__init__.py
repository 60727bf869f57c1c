"""The ``hats`` control: averaged time surfaces (Sironi et al., 2018), matched to normal ones."""
