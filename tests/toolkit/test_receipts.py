import io
from datetime import date
from decimal import Decimal

import pypdfium2
import pytest

from perdure import ToolError
from perdure.formats.ocr import Row
from perdure.toolkit.receipts import understand
from perdure.toolkit.receipts.pages import read_rows
from tests.support import receipt_pdf, text_pdf


def reading(text):
    return understand([Row(line.strip(), 0.98) for line in text.split("/ ")])


@pytest.mark.parametrize(
    ("text", "total", "sure"),
    [
        ("Subtotal 10.00 / Tax 6% 0.60 / Total 10.60", "10.60", True),
        ("Total 1,204.10 / Cash 1,300.00 / Change 95.90", "1204.10", True),
        ("Total 9.98 / Rounding 0.02 / Rounded total 10.00 / Visa 10.00", "10.00", True),
        ("Total / 12,50 / Card / 12,50", "12.50", True),
        ("Total qty 3.00 / Total 8.00 / Cash 8.00 / Total savings 2.00 / GST summary / Total 7.55 0.45", "8.00", True),
        ("Total 18.60", "18.60", False),
        ("Total 18.60 / Cash 20.00 / Change 9.40", "18.60", False),
        ("Total 50.00 / Deposit 20.00 / Visa 30.00", "50.00", False),
        ("Total -5.00 / Cash -5.00", None, False),
        ("Total RM 45.00 / Visa USD 45.00", "45.00", False),
        ("Thank you", None, False),
        ("合计 ¥100.00 ¥6.00 / 价税合计（大写）壹佰零陆圆整 （小写）¥106.00", "106.00", True),
        ("价税合计（大写）壹佰零陆圆整 （小写）¥186.00", "186.00", False),
    ],
)
def test_a_total_is_trusted_only_if_the_receipt_confirms_it(text, total, sure):
    found = reading(text)
    assert (found.total, found.confidence >= 0.9) == (total and Decimal(total), sure)


def picture(pdf, turn=0, format="PNG"):
    out = io.BytesIO()
    pypdfium2.PdfDocument(pdf)[0].render(scale=2).to_pil().convert("RGB").rotate(turn, expand=True).save(out, format)
    return out.getvalue()


@pytest.mark.parametrize(("turn", "format"), [(None, None), (0, "PNG"), (90, "JPEG"), (180, "PNG"), (0, "PDF")])
def test_text_pdfs_photos_and_scans_read_alike(turn, format):
    pdf = receipt_pdf("45.90")
    found = understand(read_rows(picture(pdf, turn, format) if format else pdf))
    assert (found.total, found.currency, found.date) == (Decimal("45.90"), "MYR", date(2018, 10, 19))
    assert found.merchant == "CORNER CAFE SDN BHD" and found.confidence >= 0.9


def test_a_chinese_invoice():
    text = "增值税普通发票 / 开票日期：2026年12月08日 / 名称：示例科技有限公司 / 合计 ¥1132.08 ¥67.92 / 价税合计（大写） ⊗壹仟贰佰圆整 （小写）¥1200.00 / 名称：示例餐饮有限公司"
    found = reading(text)
    assert (found.total, found.currency, found.date) == (1200, "CNY", date(2026, 12, 8))
    assert found.merchant == "示例餐饮有限公司" and found.confidence >= 0.9


@pytest.mark.parametrize(
    "data", [b"not a picture", b"%PDF-1.4 broken", picture(text_pdf("TOTAL"), format="JPEG")[:900]], ids=len
)
def test_a_corrupt_file_is_a_clear_error(data):
    with pytest.raises(ToolError, match="damaged"):
        read_rows(data)
