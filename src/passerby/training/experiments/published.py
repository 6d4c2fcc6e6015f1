"""The figures in Kim et al., arXiv 2509.19295. Pairs are for the models trained on v.a and on v.b."""

BALANCED_ACCURACY = {
    ("a", "all"): (71.74, 64.77),
    ("b", "all"): (66.48, 69.15),
    ("b", "VP"): (65.16, 67.49),
    ("b", "VA"): (67.87, 71.01),
}
"""Tables 1 and 2, in per cent, by the dataset and the part of it that was scored."""

VEHICLES = {
    "Race car, auto racing": (0.86, 0.69),
    "Car": (0.69, 0.62),
    "Vehicle": (0.75, 0.56),
    "Vehicle horn, car horn, honking": (0.74, 0.62),
    "Car passing by": (0.71, 0.59),
    "Motor vehicle (road)": (0.72, 0.60),
}
HUMANS = {
    "Female singing": (0.95, 0.74),
    "Speech": (0.94, 0.65),
    "Crying, sobbing": (0.92, 0.63),
    "Laughter": (0.91, 0.65),
    "Singing": (0.90, 0.71),
    "Human voice": (0.89, 0.64),
    "Yell": (0.89, 0.66),
    "Cheering": (0.88, 0.66),
    "Chatter": (0.87, 0.66),
    "Child speech, kid speaking": (0.86, 0.65),
    "Human group actions": (0.83, 0.63),
    "Speech synthesizer": (0.82, 0.59),
    "Conversation": (0.79, 0.63),
    "Burping, eructation": (0.78, 0.56),
    "Male speech, man speaking": (0.77, 0.56),
    "Whispering": (0.76, 0.52),
    "Applause": (0.76, 0.48),
    "Chewing, mastication": (0.76, 0.57),
    "Hands": (0.74, 0.56),
    "Run": (0.74, 0.56),
    "Walk, footsteps": (0.70, 0.58),
}
OTHERS = {
    "Harp": (0.94, 0.71),
    "Trumpet": (0.94, 0.80),
    "Plucked string instrument": (0.93, 0.66),
    "Cricket": (0.42, 0.48),
    "Chirp, tweet": (0.51, 0.45),
    "Bicycle bell": (0.52, 0.48),
}
SPREAD_OF_OTHERS = {
    "Harp": (0.07, 0.13),
    "Trumpet": (0.14, 0.11),
    "Plucked string instrument": (0.07, 0.15),
    "Cricket": (0.33, 0.16),
    "Chirp, tweet": (0.31, 0.15),
    "Bicycle bell": (0.36, 0.14),
}
RMS_CORRELATION = (0.14, 0.29)

STATISTICS: dict[str, tuple[float | None, float | None]] = {
    "Hours": (2600, 1321),
    "Recording periods": (5, 4),
    "Fewest recorders in a period": (None, 4),
    "Most recorders in a period": (None, 8),
    "Mean hours in a period": (None, 40),
    "Locations": (5, 6),
    "Video frames": (None, 2_946_513),
    "Hidden by a bus (%)": (None, 2.9),
    "Occupied within 6 m (%)": (8.7, 19.7),
    "Vehicle within 1 m (%)": (None, 9.16),
    "Vehicle within 3 m (%)": (None, 29.00),
    "Vehicle within 6 m (%)": (None, 36.43),
    "Vehicle within 9 m (%)": (None, 42.91),
}
"""Of v.a and v.b. Occupancy and v.a's figures come from the datasets' own documents."""
