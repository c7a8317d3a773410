"""What a number of copies will buy, before any is measured."""
