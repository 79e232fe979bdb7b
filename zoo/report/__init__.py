"""Pictures and pages: the only code that draws. No Keras here."""
