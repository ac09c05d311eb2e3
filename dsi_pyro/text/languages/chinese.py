"""General knowledge of Chinese. No word here belongs to a task's domain."""

import re

from dsi_pyro.text.languages.knowledge import CLOCK, NUMERIC_DATE, Knowledge, pattern, word_set

_NUMBER = r"\d{1,7}(?:\.\d{1,2})?"
_MEASURE = "(?:个?小时|分钟|个月|公斤|公里|[元块分秒天晚周年岁个位人名张件杯份瓶间次米克斤星])"
_NUMERAL = "[0-9一二两三四五六七八九十]{1,3}"

CHINESE = Knowledge(
    conjunctions=word_set("和 或 或者 以及 还有 、"),
    before_verbs=word_set("我 你 您 我们 请 能 想 要 再 可以"),
    chatter=word_set(
        "你好 您好 谢谢 多谢 感谢 再见 拜拜 麻烦 请问 好的 不错 帮 帮忙 想 想要 找 告诉 一下 一家"
    ),
    quantity=pattern(rf"{_NUMBER}{_MEASURE}?(?: ?[-~到至] ?{_NUMBER})?{_MEASURE}(?:以上|以下|以内)?"),
    time=pattern(rf"(?:[上中下]午|[早晚]上|凌晨)?(?:(?!一点){_NUMERAL}点(?:半|{_NUMERAL}分)?|{CLOCK})"),
    date=pattern(
        rf"{_NUMERAL}月{_NUMERAL}[日号]",
        "[上下这本]?个?(?:星期|礼拜|周)[一二三四五六日天]",
        "[今明后昨前]天",
        NUMERIC_DATE,
    ),
    negation=re.compile("(?:不是|不想[要去]?|除了) $"),
    absence=re.compile("(?:不要|不用|不需要|不加) $"),
    withdrawal=re.compile("(?:去掉|取消) $"),
    negator=pattern("没有|抱歉|对不起"),
    indifference=pattern("无所谓|随便|都行|都可以|没有?要求|不限"),
    acceptance=pattern("好的|好啊|可以的|不错|没问题|是的|对的"),
    refusal=pattern(r"^\W*不(?![错用])"),
    alternative=pattern("别的|其他|其它|换一"),
    yes=pattern(r"^\W*(?:是的|对的?|需要|要)(?=\W|$)"),
    no=pattern(r"^\W*(?:不是|不用|不要|不需要|没有)了?(?=\W|$)"),
    reference=pattern("同一|一样的|同样的"),
)
