"""The one table reader: from files as people save them to columns of numbers. No Keras here."""
