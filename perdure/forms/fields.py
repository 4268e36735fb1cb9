"""What a field's schema, name and question say about the values that it takes."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from perdure.forms.calendar import Leaning
from perdure.forms.currencies import currencies_in
from perdure.forms.patterns import find_matches
from perdure.forms.questions import is_file
from perdure.spec.values import Json

Kind = Literal["file", "boolean", "amount", "choice", "date", "email", "code", "text"]

# A field whose name has one of the words on the left is also called by those on the right.
_SYNONYMS = {
    "guests?|people|persons?|passengers?|travell?ers?|party|pax|attendees|diners": (
        "guests?|people|persons?|passengers?|travell?ers?|pax|adults?|of us|人数|客人|成人|大人|人|位"
    ),
    "adults": "adults?|成人|大人",
    "children|kids": "child|children|kids?|儿童|小孩|孩子",
    "nights": "晚上?",
    "days": "天",
    "rooms": "房间|间房?",
    "room": "房型|房间",
    "tickets": "张票?|票",
    "quantity|qty|count": "quantity|items?|pieces?|units?|数量|件|份",
    "age": "years? old|years?|年龄|岁",
    "percent(?:age)?": "%|per ?cent",
    "amount|total|price|cost": "amount|total|price|cost|金额|费用|价格",
    "check ?in": "check(?:ing)?[ -]?in|arriv(?:e|al|ing)|入住",
    "check ?out": "check(?:ing)?[ -]?out|leav(?:e|ing)|退房|离店",
    "depart(?:ure)?": "depart(?:ing)?|leav(?:e|ing)|出发",
    "arrival": "arriv(?:e|ing)|到达",
    "return": "returning|back|返程|返回",
    "date|day": "date|日期",
    "birth|dob|birthday": "born|birthday|date of birth|生日|出生日期|出生",
    "name": "姓名|名字",
    "e ?mail": "e-?mail(?: address)?|邮箱",
    "phone|mobile": "phone(?: number)?|电话(?:号码)?|手机号?",
    "address": "地址",
    "city": "城市",
    "reason": "原因|理由",
    "policy": "保单号?",
    "order": "订单号?",
    "breakfast": "早餐|早饭",
    "insurance": "保险",
    "urgent": "紧急|加急",
}
_COUNTED = re.compile(
    r"(?:how many|number of) ([a-z]+)|\bin (kg|kilograms|km|kilometres|miles|cm|hours|minutes|days|weeks"
    r"|months|years)\b"
    r"|(?:几|多少)个?([人位晚天间张件岁])"
)
_MONEY = re.compile(
    r"\b(?:amount|price|cost|total|budget|fee|fare|salary|income|pa(?:y|id|yment)|refund|deposit|tip|value|worth|money"
    r"|balance|rent|sum|spen[dt]|cents)\b|金额|价|费|钱|款|预算"
)
_LEANINGS: dict[Leaning, re.Pattern[str]] = {
    "distant": re.compile(r"\b(?:birth|birthday|birthdate|born|dob)\b|出生|生日"),
    "past": re.compile(
        r"\b(?:did|was|were|incident|accident|loss|purchased?|bought|happen\w*|occur\w*|expense|paid|received)\b"
        r"|发生|事故|购买|出险"
    ),
    "future": re.compile(
        r"\b(?:will|would|check ?(?:in|out)|arriv\w+|depart\w*|return|appointment|deliver\w*|pick ?up|drop ?off|due"
        r"|deadline|reservation|book)\b|入住|退房|出发|返程|预约|预订|送达"
    ),
}
_START = re.compile(r"\b(?:check ?in|start|begin|from|first|pick ?up|origin|outbound|depart\w*|arriv\w+)\b")
_END = re.compile(r"\b(?:check ?out|end|to|until|last|drop ?off|destination|return|inbound)\b")
_SHORT = re.compile(
    r"\b(?:name|surname|city|town|country|address|street|phone|mobile|number|id|code|reference|company|payee|passenger"
    r"|recipient|destination|origin|postcode|zip|username|account)\b|姓名|名字|城市|地址|电话"
)
_VAGUE_WORDS = {"number", "type", "kind", "with", "wants", "needs", "check", "first", "last", "full"}


@dataclass(frozen=True)
class Field:
    name: str
    schema: Json
    # The app's wording, for the field that was just asked for.
    question: str = ""

    @cached_property
    def words(self) -> str:
        """The name as words: `checkIn` and `check_in` are both "check in"."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", self.name).lower()

    @cached_property
    def about(self) -> str:
        return f"{self.words}. {self.schema.get('description', '')}. {self.question}".lower().replace("-", " ")

    @cached_property
    def kind(self) -> Kind:
        schema = self.schema
        if is_file(schema):
            return "file"
        if schema.get("type") == "boolean":
            return "boolean"
        if schema.get("type") in ("number", "integer"):
            return "amount"
        if "enum" in schema:
            return "choice"
        if schema.get("format") == "date":
            return "date"
        if schema.get("format") == "email" or re.search(r"\be ?mail(?: address)?$", self.words):
            return "email"
        # A pattern that lets any words through cannot pick a value out of a sentence.
        return "code" if "pattern" in schema and not find_matches(schema["pattern"], "Ann Lee") else "text"

    @cached_property
    def label(self) -> str:
        """A pattern for the words that name the field."""
        parts = [word for word in self.words.split() if len(word) > 3 and word not in _VAGUE_WORDS]
        if self.words.endswith((" kg", " km", " cm")):
            parts.append(self.words[-2:])
        parts += [word for found in _COUNTED.findall(self.about) for word in found if word and self.kind == "amount"]
        names = [re.escape(word.removesuffix("s")).replace(r"\ ", "[ _-]?") + "s?" for word in (self.words, *parts)]
        known = " ".join((self.words, *parts))
        synonyms = [others for own, others in _SYNONYMS.items() if re.search(rf"\b(?:{own})\b", known)]
        return rf"(?:(?<![a-z])|(?![a-z]))(?:{'|'.join(synonyms + names)})(?![a-z])"

    @cached_property
    def leaning(self) -> Leaning:
        return next((leaning for leaning, words in _LEANINGS.items() if words.search(self.about)), "unknown")

    @property
    def is_money(self) -> bool:
        return bool(_MONEY.search(self.about) or currencies_in(self.about))

    @property
    def is_short(self) -> bool:
        """Whether its text is a name, a place or a number, and so never a sentence."""
        return bool(_SHORT.search(self.words))


def range_of(fields: list[Field]) -> tuple[Field, Field] | None:
    """The start and the end, if these are two fields such as `check_in` and `check_out`."""
    ends = [field for field in fields if _END.search(field.words)]
    starts = [field for field in fields if _START.search(field.words) and field not in ends]
    if len(starts) == len(ends) == 1:
        return starts[0], ends[0]
    # A stay arrives and then departs, and a flight does the reverse, so the schema's order decides.
    if len(starts) == 2 and not ends and all(re.search("arriv|depart", field.words) for field in starts):
        return starts[0], starts[1]
    return None
