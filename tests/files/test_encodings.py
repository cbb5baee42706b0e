"""From the bytes of a file to its text."""

import pytest

from hedgerow.errors import InputError
from hedgerow_services.files import read_table


def column(path, name="a"):
    text = read_table(path).rows.columns[name]
    return [text.values[code] for code in text.codes]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "Łódź Kraków Gdańsk Białystok Częstochowa"),
        ("iso8859-2", "Łódź Kraków Gdańsk Świnoujście Częstochowa Dąbrowa"),
        ("cp1251", "Москва Новосибирск Екатеринбург Казань"),
        ("cp1253", "Αθήνα Θεσσαλονίκη Πάτρα Ηράκλειο"),
        ("cp1254", "İstanbul Eskişehir Muğla Diyarbakır"),  # noqa: RUF001
        ("cp1252", "Besançon Orléans Nîmes l’Haÿ-les-Roses"),  # noqa: RUF001
        ("shift_jis", "東京都 さいたま市 横浜市 名古屋市"),
        ("euc_kr", "서울특별시 부산광역시 인천 대구"),
        ("cp1252", "CAFÉ"),
        ("cp1252", "MÉXICO QUÉBEC MONTRÉAL MÜLLER ZÜRICH MÜNCHEN"),
        ("utf-8", "MÉXICO QUÉBEC ŁÓDŹ"),
        ("cp1250", "ŁÓDŹ KRAKÓW GDAŃSK BIAŁYSTOK CZĘSTOCHOWA"),
        ("cp1257", "Šiauliai Panevėžys Klaipėda Marijampolė"),
        ("gbk", "北京市 上海市 广州市 深圳市"),
        ("big5", "臺北市 高雄市 新竹縣 花蓮縣"),
        ("koi8-r", "Москва Новосибирск Екатеринбург Казань"),
        ("mac-roman", "Düsseldorf Lübeck Osnabrück Günzburg"),
        ("cp850", "Düsseldorf Lübeck Osnabrück Günzburg"),
    ],
)
@pytest.mark.parametrize("n_english", [0, 500])
def test_text_is_read_in_the_encoding_of_its_language(saved, encoding, words, n_english):
    cells = ["Newcastle upon Tyne"] * n_english + words.split() * 10
    content = "a,b\n" + "".join(f"{cell},{number}\n" for number, cell in enumerate(cells))
    assert column(saved(content.encode(encoding))) == cells


@pytest.mark.parametrize("n_rows", [3, 300])
@pytest.mark.parametrize(
    "word",
    ["£12 each", "12 € net", "“good”", "don’t know", "Acme®", "Île-de-France", "Västmanland", "1½ cups", "2×4", "N°5"],  # noqa: RUF001
)
def test_a_windows_file_is_read_right_though_its_few_symbols_show_no_language(saved, word, n_rows):
    content = "a,b\n" + "".join(f"{word},{number}\n" for number in range(n_rows))
    assert column(saved(content.encode("cp1252"))) == [word] * n_rows


@pytest.mark.parametrize("form", ["{}’s", "{}–{}", "{}®", "{} 21°C", "{}\xa0x", "“{}”", "{}…"])  # noqa: RUF001
def test_windows_punctuation_in_english_words_is_not_taken_for_letters(saved, form):
    cells = [form.format(word, word) for word in ("Men", "Women", "London", "Boston", "Newton", "Children", "Dayton")]
    content = "a,b\n" + "".join(f"{cell},{number}\n" for number, cell in enumerate(cells))
    assert column(saved(content.encode("cp1252"))) == column(saved(content))


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("shift", range(3))
def test_an_encoding_is_recognised_when_its_sample_ends_within_a_character(saved, encoding, shift):
    cell = "中华人民共和国北京市海淀区" * 40
    content = "a" * (1 + shift) + ",b\n" + f"1,{cell}\n" * 400
    assert column(saved(content.encode(encoding)), "b") == [cell] * 400


@pytest.mark.parametrize(("encoding", "cell"), [("utf-8", "crème"), ("cp1252", "CRÈME"), ("cp1251", "Москва")])
@pytest.mark.parametrize("ending", ["\n", ""])
def test_the_only_word_that_shows_the_encoding_may_be_the_last_of_a_long_file(saved, encoding, cell, ending):
    content = "a,b\n" + "1,plain\n" * 100_000 + f"2,{cell}{ending}"
    table = read_table(saved(content.encode(encoding)))
    assert list(table.rows.columns["b"].values) == ["plain", cell]
    assert (f"as in '{cell}'" in "".join(table.notes)) == (encoding != "utf-8")


def test_a_late_row_in_another_encoding_is_refused(saved):
    content = ("a,b\n" + "1,café\n" * 100_000).encode() + "2,café\n".encode("cp1252")
    with pytest.raises(InputError, match=r"row 100002 is not valid UTF-8.*--encoding"):
        read_table(saved(content))


def test_gbk_is_read_and_said_to_be(saved):
    content = "色泽,根蒂,密度,好瓜\n" + "青绿,蜷缩,0.697,是\n乌黑,稍蜷,0.774,否\n浅白,硬挺,0.245,否\n" * 3
    table = read_table(saved(content.encode("gbk")))
    assert list(table.rows.columns) == ["色泽", "根蒂", "密度", "好瓜"] and "GB18030" in table.notes[0].upper()
    assert "as in '色泽'" in table.notes[0]
    assert table.rows.columns["色泽"].values == ["青绿", "乌黑", "浅白"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("cell", ["£", "é", "5 €", "~{VPND~}", "<meta charset=koi8-r> crème"])
def test_a_lone_symbol_or_a_cell_that_names_an_encoding_is_read_as_written(saved, encoding, cell):
    assert column(saved(f"a,b\n{cell},1\nplain,2\n".encode(encoding))) == [cell, "plain"]
