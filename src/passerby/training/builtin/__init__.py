"""The built-in model: a small network that learns from mixed street scenes, with YAMNet as its teacher."""
