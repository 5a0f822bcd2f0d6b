"""The sizes that the engine's arrays are made for. Whatever is stored or sent is checked against them."""

MAX_NAME = 128  # characters in a track id, a source's name or a band's
MAX_CHANNELS = 32  # of one track
MAX_STREAMS = 16_384  # combinations of source, kind and band in use
CONTENT = 32  # the most numbers in which a recognizer may describe a look
LOOK = CONTENT + 2  # with the aspect angle's cosine and sine
PROBES = 8  # tracks of each source that are followed to learn its revisit time
