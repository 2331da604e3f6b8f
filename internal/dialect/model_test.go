package dialect

import "testing"

func TestModelUnavailableIsNoVerdictOnTheRequest(t *testing.T) {
	for message, want := range map[string]bool{
		"The model `m-70b` has been decommissioned and is no longer supported.": true,
		"The model `m` does not exist or you do not have access to it.":         true,
		"The model `m` has been deprecated, learn more here":                    true,
		"Model Not Exist":                                     true,
		"Model not found: m-2":                                true,
		`model "m" not found, try pulling it`:                 true,
		"Invalid model: m-large":                              true,
		"Invalid model name passed in model=m":                true,
		"vendor/m is not a valid model ID":                    true,
		"No models loaded. Please load a model.":              true,
		"Model is not loaded":                                 true,
		"Model unloaded.":                                     true,
		`Failed to load model "m".`:                           true,
		"The provided model identifier is invalid.":           true,
		"This model version has reached the end of its life.": true,
		"The requested model is not supported.":               true,
		"Unable to access non-serverless model m":             true,
		"模型不存在，请检查模型代码。":                                      true,

		"This model does not support tools.":                                    false,
		"`temperature` is deprecated for this model.":                           false,
		"Unsupported parameter: 'max_tokens' is not supported with this model.": false,
		"Invalid value for 'messages': the list is empty.":                      false,
		"you must provide a model parameter":                                    false,
		"The tool `search` was not found in the request for this model":         false,
	} {
		if got := ModelUnavailable(400, "", message); got != want {
			t.Errorf("%q: got %v, want %v", message, got, want)
		}
	}
	for _, code := range []string{"model_not_found", "model_decommissioned", "DeploymentNotFound", "invalid_model"} {
		if !ModelUnavailable(400, code, "") {
			t.Errorf("the code %s is taken for a verdict", code)
		}
	}
	if !ModelUnavailable(404, "", "") || !ModelUnavailable(410, "", "") {
		t.Error("a 404 or 410 is taken for a verdict")
	}
}
