"""World Capitals (paper appendix H): recall a fact that the prompt does not hold."""

from __future__ import annotations

import random
from collections.abc import Iterator

from .pairs import Pair, Task, distinct, fill
from .vocabulary import Vocabulary

CAPITALS = dict(
    entry.split(":")
    for entry in """
    Afghanistan:Kabul Algeria:Algiers Angola:Luanda Armenia:Yerevan Australia:Canberra Austria:Vienna Azerbaijan:Baku
    Bangladesh:Dhaka Belarus:Minsk Belgium:Brussels Bulgaria:Sofia Canada:Ottawa Chile:Santiago China:Beijing
    Croatia:Zagreb Cuba:Havana Denmark:Copenhagen Ecuador:Quito Egypt:Cairo England:London Estonia:Tallinn
    Finland:Helsinki France:Paris Germany:Berlin Ghana:Accra Greece:Athens Hungary:Budapest Iceland:Reykjavik
    Indonesia:Jakarta Iran:Tehran Iraq:Baghdad Ireland:Dublin Italy:Rome Jamaica:Kingston Japan:Tokyo Jordan:Amman
    Kenya:Nairobi Latvia:Riga Lebanon:Beirut Liberia:Monrovia Libya:Tripoli Lithuania:Vilnius Mali:Bamako
    Morocco:Rabat Nepal:Kathmandu Netherlands:Amsterdam Nigeria:Abuja Norway:Oslo Pakistan:Islamabad Peru:Lima
    Philippines:Manila Poland:Warsaw Portugal:Lisbon Qatar:Doha Romania:Bucharest Russia:Moscow Rwanda:Kigali
    Scotland:Edinburgh Senegal:Dakar Serbia:Belgrade Somalia:Mogadishu Spain:Madrid Sudan:Khartoum Sweden:Stockholm
    Switzerland:Bern Syria:Damascus Taiwan:Taipei Thailand:Bangkok Tunisia:Tunis Turkey:Ankara Uganda:Kampala
    Ukraine:Kiev Uruguay:Montevideo Venezuela:Caracas Vietnam:Hanoi Wales:Cardiff Zimbabwe:Harare
    """.split()
)
TEMPLATE = "The capital of {COUNTRY} is"


def generate(vocabulary: Vocabulary, seed: int) -> Iterator[Pair]:
    countries = [country for country, city in CAPITALS.items() if len(vocabulary.single_tokens([country, city])) == 2]
    vocabulary.require(len(countries) >= 5, "World Capitals", "too few countries and capitals are single tokens")
    rng = random.Random(seed)

    def draw() -> Pair:
        country, other = rng.sample(countries, 2)
        clean, ends = fill(TEMPLATE, {"COUNTRY": country})
        return Pair(
            clean=clean,
            corrupted=fill(TEMPLATE, {"COUNTRY": other})[0],
            answer=f" {CAPITALS[country]}",
            corrupted_answer=f" {CAPITALS[other]}",
            marks={"COUNTRY": tuple(ends["COUNTRY"])},
            tags={"country": country},
        )

    return distinct(draw)


WORLD_CAPITALS = Task(
    key="world-capitals",
    title="World Capitals",
    about="The model should recall a country's capital. The corrupted prompt names another country. Countries "
    "recur on both sides, so pairs that share one are not independent.",
    generate=generate,
    size=200,
    positions={"COUNTRY": "the country asked about"},
    population="countries, in this one sentence",
)
