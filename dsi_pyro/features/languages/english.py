"""General knowledge of English. No word here belongs to a task's domain."""

from dsi_pyro.features.languages.knowledge import CLOCK, NUMERIC_DATE, Knowledge, ending, pattern, word_set

_COUNTING = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty"""
_NUMBERS = {word: str(n) for n, word in enumerate(_COUNTING.split())}
_DECADES = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS |= {word: str(10 * n) for n, word in enumerate(_DECADES.split(), 2)}
_NUMBERS |= {"hundred": "100", "thousand": "1000"}

_UNITS = f"(?:{'|'.join(list(_NUMBERS)[1:10])})"
_TENS = f"(?:{_DECADES.replace(' ', '|')})"
_BELOW_HUNDRED = rf"(?:{_TENS}(?:[ -]{_UNITS})?|{'|'.join(list(_NUMBERS)[1:20])})"
_HUNDREDS = rf"{_BELOW_HUNDRED} hundred(?:(?: and)? {_BELOW_HUNDRED})?"
_BELOW_THOUSAND = f"(?:{_HUNDREDS}|{_BELOW_HUNDRED})"

_HOUR = rf"(?:\d{{1,2}}|{'|'.join(list(_NUMBERS)[1:13])})"
_READING = rf"{_HOUR}(?:[:.]\d\d)?"
_OCLOCK = r"\s?o\W?\s?clock"
_DAYPART = r"(?:morning|afternoon|evening|night)"
_HALF_OF_DAY = rf"(?:\s?[ap]\.m\.?|\s?[ap]m| in the {_DAYPART}| at night)"
_NOT_A_COUNT = r"(?=\s*(?:[^\w\s]|$|(?:on|and|please|for|to|at|in|is|would|will|if|with|from)\b))"

_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_MONTH = r"(?:january|february|march|april|may|june|july|august|september|october|november|december)"
_ORDINAL = r"\d{1,2}(?:st|nd|rd|th)"
_YEAR = r"(?:,? (?:19|20)\d\d)?"
_NOT = r"(?:not|\w+n't|(?:do|does|is|did|wo)nt)"
_FILLER = r"(?: (?:a|an|the|any|in|on|at|for|to|be|too|about|have|include|want|like|need)){0,3}"

ENGLISH = Knowledge(
    numbers=_NUMBERS,
    articles=word_set("the a an"),
    chatter=word_set(
        """hi hello hey howdy greetings goodbye bye thanks thank thx thankyou welcome sorry apologize pardon
        yes yeah yep yup nope nah ok okay alright sure oh ah hmm um wow actually maybe definitely certainly
        absolutely great good fine perfect wonderful awesome excellent fantastic lovely nice cool sounds
        sound need needs needed needing want wants wanted wanting like love prefer preferably look looking
        looks find finding help helping helpful helped assistance assist appreciate appreciated think guess
        believe hope hoping try trying let lets tell know wondering wonder interested able possible got im
        id ill ive thats dont doesnt going gonna wanna"""
    ),
    content=word_set("name first last next top bottom front full back side part amount call move"),
    name_links=word_set("of the de la"),
    endings=(("s", ""), ("es", ""), ("ies", "y"), ("ly", ""), ("ed", "e"), ("ed", "")),
    plural="s",
    variants=(("tre", "ter"), ("our", "or"), ("ise", "ize")),
    long_number=pattern(
        rf"{_BELOW_THOUSAND} thousand(?:(?:,| and)? {_BELOW_THOUSAND})?", _HUNDREDS, rf"{_TENS}[ -]{_UNITS}"
    ),
    time=pattern(
        rf"(?:(?:half|quarter|five|ten|twenty) past|quarter to) {_HOUR}(?:{_OCLOCK})?{_HALF_OF_DAY}?",
        rf"{_READING}(?:{_OCLOCK})?{_HALF_OF_DAY}",
        rf"{_READING}{_OCLOCK}",
        rf"{_DAYPART} (?:{CLOCK}|{_HOUR}{_NOT_A_COUNT})",
        CLOCK,
        "noon|midday|midnight",
    ),
    date=pattern(
        rf"{_ORDINAL} (?:of )?(?:{_MONTH}{_YEAR}|(?:this|next|the) month)",
        rf"{_MONTH} (?:the )?(?:{_ORDINAL}|\d{{1,2}}(?![:.]\d)){_YEAR}",
        rf"\d{{1,2}} (?:of )?(?!may){_MONTH}{_YEAR}",
        rf"(?<=the ){_ORDINAL}",
        rf"{_WEEKDAY},? (?:of )?(?:this|next) week",
        rf"(?:(?:this|next) )?{_WEEKDAY}",
        "day after tomorrow|later today|today|tomorrow|tonight",
        NUMERIC_DATE,
    ),
    not_a_value=pattern(
        r"(?:the|that|this|which|either|any|each|every|another|other|no|a|an)(?: (?!for|of|is|be)[a-z]+){0,2} one",
        r"one(?= (?:that|which|with|in|of|is|you|would|will|should|near|closer|more|last|other|way)\b|-way)",
    ),
    negation=ending(rf"(?:{_NOT}|never|except|other than|instead of|rather than|anything but){_FILLER}"),
    absence=ending(rf"(?:no|without|{_NOT} (?:need|want|require|have)){_FILLER}(?: \w+)?"),
    withdrawal=ending(rf"(?:forget|never ?mind|scratch|cancel|no longer \w+){_FILLER}"),
    indifference=pattern(
        rf"{_NOT}(?: \w+){{0,2}} (?:care|matter|mind|picky|fussy|particular(?! \w)|important|concerned)",
        rf"(?:no|{_NOT})(?: \w+){{0,3}} (?:preferences?|issue|concern|object)",
        r"(?:any|either|whatever)(?: \w+){0,4} (?:is|are|will|would|should)(?: \w+)? (?:fine|ok|okay|good|do|work)",
        r"(?:in|of|at|with|for|serving|serves) any|whatever|whichever|surprise me|regardless|open to",
        r"no (?:specific|particular)|(?:anywhere|any ?time)(?= *(?:[.,!]|$|is|will|in))",
        r"^\W*(?:no\W+)?(?:any|anything|either|not really|not particularly)\W*$",
    ),
    preference=pattern("prefer(?:ence|ences|red)?", "particular", "specific", "certain", "in mind", "care"),
    acceptance=pattern(
        r"yes|yeah|yep|yup|sure|ok|okay|alright|all right|great|good|fine|perfect|nice|cool|excellent",
        r"works?|suits?|sounds?|correct|right|exactly|ideal|awesome|wonderful|(?:like|love|take) (?:it|that)",
    ),
    refusal=pattern(r"^\W*(?:no|nope|nah|not really|sorry)"),
    alternative=pattern(
        r"(?:what|anything|something|any ?one|somewhere|who) else|another|other|others|different|instead",
        r"alternatives?|more (?:options|results|choices)|(?:how|what) about",
    ),
    reference=pattern("same"),
    request=pattern(
        r"what(?! about)|whats|which(?! (?:is|has|serves))|where|when|who|how (?:much|long|far|many)|their|its",
        r"(?:give|tell|send|get) me(?= (?:the|their|its|that|an?)\b)|provide|know",
        r"(?:can|could|may) (?:i|we)(?: \w+)? (?:get|have)(?= (?:the|their|its|that)\b)",
    ),
)
