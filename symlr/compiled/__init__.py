"""The one crossing from symbols to numbers: picklable array functions and samplers. Start at `channel.py`."""
