package schema

import (
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Schema {
	t.Helper()
	s, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return s
}

func TestFormatFitsStrictModes(t *testing.T) {
	const closed = `"additionalProperties":false`
	for name, tc := range map[string]struct{ given, want string }{
		"order is kept, and optional becomes nullable": {
			`{"$schema":"http://json-schema.org/draft-07/schema","properties":{"z":{"type":"string","maxLength":3},"a":{"enum":["x"]}},"required":["z"]}`,
			`{"type":"object","properties":{"z":{"type":"string","description":"(maxLength: 3)"},` +
				`"a":{"anyOf":[{"enum":["x"],"type":"string"},{"type":"null"}]}},"required":["z","a"],` + closed + `}`,
		},
		"a property may be named like a keyword": {
			`{"type":"object","properties":{"minimum":{"type":"number"}},"required":["minimum"]}`,
			`{"type":"object","properties":{"minimum":{"type":"number"}},"required":["minimum"],` + closed + `}`,
		},
		"a list is wrapped, and its definitions stay at the top": {
			`{"type":"array","items":{"$ref":"#/$defs/n","description":"d"},"$defs":{"n":{"oneOf":[{"type":"number"},{"type":"string"}]}}}`,
			`{"type":"object","properties":{"value":{"type":"array","items":{"description":"d","anyOf":[{"$ref":"#/$defs/n"}]}}},"required":["value"],` + closed +
				`,"$defs":{"n":{"anyOf":[{"type":"number"},{"type":"string"}]}}}`,
		},
	} {
		if f := mustParse(t, tc.given).Strict(); !f.Strict || string(f.Schema) != tc.want {
			t.Errorf("%s: strict %v\n got %s\nwant %s", name, f.Strict, f.Schema, tc.want)
		}
	}
}

func TestWhatStrictModesCannotSayIsSentAsItIs(t *testing.T) {
	for _, property := range []string{
		`{"type":"object"}`,
		`{"type":"object","additionalProperties":{"type":"string"}}`,
		`true`,
		`{}`,
		`{"$ref":"#"}`,
		`{"type":"array"}`,
		`{"type":"array","prefixItems":[{"type":"string"}],"items":false}`,
		`{"allOf":[{"type":"string"},{"maxLength":3}]}`,
	} {
		given := `{"type":"object","properties":{"p":` + property + `}}`
		if f := mustParse(t, given).Strict(); f.Strict || string(f.Schema) != given {
			t.Errorf("%s: got %s, strict %v", property, f.Schema, f.Strict)
		}
	}
	const tree = `{"type":"object","properties":{"n":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"array","items":{"$ref":"#/$defs/n"}}}}`
	if mustParse(t, tree).Strict().Strict {
		t.Error("a recursive definition is strict")
	}
}

func TestCheckCorrectsOnlyWhatLosesNothing(t *testing.T) {
	s := mustParse(t, `{"type":"object","properties":{
		"list":{"type":"array","items":{"$ref":"#/$defs/item"}},
		"nullable":{"type":["string","null"]},
		"ratio":{"type":"number","minimum":0.1},
		"pet":{"anyOf":[
			{"type":"object","properties":{"kind":{"const":"cat"},"age":{"type":"integer"}},"required":["kind"]},
			{"type":"object","properties":{"kind":{"const":"dog"},"age":{"type":["integer","null"]}},"required":["kind","age"]}]}},
		"$defs":{"item":{"type":"object","properties":{"n":{"type":"integer"},"s":{"type":"string"}},"required":["n"]}}}`)
	for given, want := range map[string]string{
		`{ "nullable": null, "ratio": 0.1 }`:              `{ "nullable": null, "ratio": 0.1 }`,
		`{"ratio":2.0,"list":[{"s":null,"n":12.00}]}`:     `{"ratio":2.0,"list":[{"n":12}]}`,
		`{"list":[{"n":90071992547409931,"s":null}]}`:     `{"list":[{"n":90071992547409931}]}`,
		`{"pet":{"kind":"cat","age":null},"other":"<é>"}`: `{"pet":{"kind":"cat"},"other":"<é>"}`,
		`{"pet":{"kind":"dog","age":null}}`:               `{"pet":{"kind":"dog","age":null}}`,
		`{"list":[{"n":null}]}`:                           "",
		`{"list":[{"n":1.5}]}`:                            "",
		`{"list":[{"n":1,"s":1e999}]}`:                    "",
		`{"ratio":1e999}`:                                 "",
	} {
		if got, err := s.Check([]byte(given)); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %s, %v; want %s", given, got, err, want)
		}
	}
}

func TestPricesAndUnicodePatternsMeanWhatTheySay(t *testing.T) {
	s := mustParse(t, `{"type":"object","properties":{
		"price":{"anyOf":[{"type":"number","multipleOf":0.01},{"type":"null"}]},
		"dozens":{"type":"integer","multipleOf":12},
		"name":{"type":"string","pattern":"^[\\u4e00-\\u9fa5]+$"},
		"escape":{"type":"string","pattern":"^\\\\u0041$"}}}`)
	for given, fits := range map[string]bool{
		`{"price":19.99}`: true, `{"price":-0.07}`: true, `{"price":1e3}`: true, `{"price":null}`: true, `{"price":19.995}`: false,
		`{"dozens":24}`: true, `{"dozens":25}`: false,
		`{"name":"张三"}`: true, `{"name":"Ada"}`: false,
		`{"escape":"\\u0041"}`: true, `{"escape":"A"}`: false,
	} {
		if _, err := s.Check([]byte(given)); (err == nil) != fits {
			t.Errorf("%s: got %v", given, err)
		}
	}
}

func TestAFaultIsShortAndACycleIsAFault(t *testing.T) {
	_, err := mustParse(t, `{"type":"integer"}`).Check([]byte(`"` + strings.Repeat("长", 5000) + `"`))
	if err == nil || len(err.Error()) > maxFault+10 || !strings.Contains(err.Error(), `want "integer"`) {
		t.Errorf("got %v", err)
	}
	if _, err := mustParse(t, `{"$ref":"#"}`).Check([]byte(`1`)); err == nil {
		t.Error("a schema that refers to itself took a value")
	}
}

func TestParseRefusesWhatWouldCheckNothingOrEverything(t *testing.T) {
	for given, want := range map[string]string{
		``:   "not JSON",
		`[]`: "must be a JSON object",
		`{"name":"x","schema":{"type":"object"}}`:      "response format",
		`{"type":"json_schema","json_schema":{}}`:      "response format",
		`{"title":"string","age":"number"}`:            "any answer would fit",
		`{"properties":{"a":{"type":"int"}}}`:          `"int"`,
		`{"$ref":"https://schemas.invalid/s.json"}`:    "not valid",
		`{"properties":{"a":{"required":true}}}`:       "not valid",
		`{"type":"string","pattern":"(?<=lookbehind"}`: "not valid",
	} {
		if _, err := Parse([]byte(given)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", given, err, want)
		}
	}
	mustParse(t, "\uFEFF{}")
}
