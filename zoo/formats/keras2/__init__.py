"""Files that Keras 2 wrote, as models of today's stock layers. Keras's own reader fails on most real ones."""
