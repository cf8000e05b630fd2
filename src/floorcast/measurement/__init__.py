"""What floors earn, measured from the random part of a log's floors."""
