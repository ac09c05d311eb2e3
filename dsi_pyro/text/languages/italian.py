"""General knowledge of Italian. No word here belongs to a task's domain."""

from dsi_pyro.text.languages.knowledge import CLOCK, NUMERIC_DATE, Knowledge, ending, pattern, word_set

# "Uno" is left out: it is more often an article.
_NUMBERS = {"zero": "0", "due": "2", "tre": "3", "quattro": "4", "cinque": "5", "sette": "7", "otto": "8"}
_NUMBERS |= {"sei": "6", "nove": "9", "dieci": "10", "undici": "11", "dodici": "12"}

_HOUR = rf"(?:\d{{1,2}}|{'|'.join(_NUMBERS)})"
_DAYPART = r" (?:di|del|della) (?:mattina|mattino|pomeriggio|sera|notte)"
_WEEKDAY = r"(?:(?:lune|marte|mercole|giove|vener)d[iì]|sabato|domenica)"
_MONTH = r"(?:gennaio|febbraio|marzo|aprile|maggio|giugno|luglio|agosto|(?:sett|nov|dic)embre|ottobre)"

ITALIAN = Knowledge(
    numbers=_NUMBERS,
    text2num_code="it",
    articles=word_set("il lo la l' i gli le un uno una un'"),
    conjunctions=word_set("e ed o oppure"),
    before_verbs=word_set("io mi ti ci si non che vorrei posso può puoi"),
    chatter=word_set(
        """ciao salve buongiorno buonasera arrivederci addio grazie mille prego favore cortesia piacere
        scusi scusa sì si ok okay certo bene benissimo ottimo perfetto fantastico vorrei voglio cerco
        cercando cercare trovare trovarmi bisogno serve servirebbe piacerebbe preferirei aiuto aiutarmi
        posso può puoi potrei potrebbe potresti darmi dirmi sapere avere provare proviamo interessa qual
        credo penso gradirei preferisco dammi dimmi cortesemente gentilmente davvero andrà andrebbe
        qualcos' dici dare cerca"""
    ),
    content=word_set("nome primo ultimo prossimo grande piccolo nuovo città paese persone giorno giorni"),
    name_links=word_set("di del della dei de"),
    endings=(("a", "o"), ("i", "o"), ("e", "o"), ("i", "e"), ("che", "co"), ("chi", "co"), ("amente", "o")),
    adverb="mente",
    time=pattern(
        rf"{_HOUR} (?:e (?:mezza|mezzo|un quarto)|meno un quarto)(?:{_DAYPART})?",
        rf"{_HOUR}(?:[:.]\d\d)?{_DAYPART}",
        CLOCK,
        "mezzogiorno|mezzanotte",
    ),
    date=pattern(
        rf"(?:\d{{1,2}}|primo) {_MONTH}",
        rf"{_WEEKDAY}(?: prossim[oa])?",
        "dopodomani|domani|oggi|stasera",
        NUMERIC_DATE,
    ),
    negation=ending(r"(?:non|tranne|eccetto|invece d\w+)(?: (?:voglio|sia|in|a|un|una|il|la|troppo)){0,3}"),
    absence=ending(r"(?:senza|niente|nessun[ao]?|non (?:mi )?serve)(?: (?:un|una|il|la))?"),
    withdrawal=ending(
        r"(?:lasci(?:a|amo)? (?:stare|perdere)|annull[ai]|to(?:gli|lga)|dimentic\w+)(?: (?:un|una|il|la))?"
    ),
    negator=pattern("non|mai|purtroppo|spiace|dispiace"),
    indifference=pattern(
        r"non(?: \w+){0,2} (?:importa|interessa|importante|importanza|preferenz[ae]|problema|differenza)",
        r"qualsiasi|qualunque|ovunque|indifferente|indipendentemente",
        r"nessuna preferenza|(?:è|fa) (?:lo stesso|uguale)",
    ),
    preference=pattern("prefer\\w+", "particolare", "specific[oa]", "in mente"),
    acceptance=pattern("sì|si|certo|ok|okay|bene|benissimo|perfetto|ottimo|d'accordo|esatto|giusto"),
    refusal=pattern(r"^\W*no"),
    alternative=pattern("altr[oaie]|divers[oaie]|invece|alternativ[ae]|che ne (?:dici|dice)"),
    yes=pattern(r"^\W*(?:sì|si(?=\s*(?:[^\w\s]|$))|certo)"),
    no=pattern(r"^\W*no"),
    reference=pattern("stess[oaie]"),
    request=pattern(
        r"qual[ei]?|dove|quando|quant[oaie]|loro|suo|sua|sapere|avere(?= (?:il|la|l))",
        r"(?:da[mr]|di[mr]|fornir)mi|mi (?:dia|dà|dai|dice|dica|dici)",
    ),
)
