import json
from urllib.parse import quote, quote_plus

import pytest

from asyncengine.diagnostics import Diagnostic
from asyncengine.providers.secrets import scrubbed
from asyncengine.values.value import SENSITIVE, string

SECRET = 'it\'s "a" pa\\ss/wörd'


@pytest.mark.parametrize("quoting", [str, repr, json.dumps, quote, quote_plus, lambda text: text.encode()])
def test_a_secret_is_hidden_however_it_is_quoted(quoting):
    said = Diagnostic("Refused", f"{quoting(SECRET)}")
    [hidden] = scrubbed([said], string(SECRET).marked(SENSITIVE))
    assert hidden.detail.lstrip("b").strip("'\"") == "(sensitive value)"
