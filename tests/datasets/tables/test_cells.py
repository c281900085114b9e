from datetime import datetime, time, timedelta

import pytest

from grace.datasets.tables.cells import format_cell

TIMESTAMP = datetime(2024, 1, 2, 15, 4, 5)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (12.0, "General", "12"),
        (1e-5, "General", "0.00001"),
        (7, "000", "007"),
        (2.5, "0", "3"),
        (2.675, "0.00", "2.68"),
        (-0.001, "0.00", "0.00"),
        (0.5, "0%", "50%"),
        (1234.5, "#,##0.00", "1,234.50"),
        (-5, '"$"#,##0.00', "-$5.00"),
        (-5, '"$"#,##0_);[Red]\\("$"#,##0\\)', "($5)"),
        (5, "#,##0.00\\ [$€-407]", "5.00 €"),
        (1200, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$1,200.00"),
        (5, '0" kg"', "5 kg"),
        (False, "General", "FALSE"),
        (TIMESTAMP, "yyyy\\-mm\\-dd;@", "2024-01-02"),
        (TIMESTAMP, "YYYY-MM-DD HH:MM:SS", "2024-01-02 15:04:05"),
        (TIMESTAMP, "d/m/yy", "2/1/24"),
        (time(15, 4), "h:mm AM/PM", "3:04 PM"),
        (time(0, 4, 5), "mm:ss", "04:05"),
    ],
)
def test_cell_is_formatted_as_displayed(value, number_format, text):
    assert format_cell(value, number_format) == text


@pytest.mark.parametrize(
    ("value", "number_format"),
    [
        (TIMESTAMP, "mm-dd-yy"),
        (TIMESTAMP, "d-mmm"),
        (TIMESTAMP, "[$-F800]dddd"),
        (timedelta(hours=30), "[h]:mm"),
        (0.5, "# ?/?"),
        (1e9, "0.00E+00"),
        (1e6, "#,##0,"),
        (0.5, ".00"),
        (5, "[>9]0;0.0"),
    ],
)
def test_unsupported_formats_are_rejected(value, number_format):
    with pytest.raises(ValueError, match="format the cell as Text"):
        format_cell(value, number_format)
