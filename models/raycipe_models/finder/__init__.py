"""Finding the steps of a whole video in what is said."""
