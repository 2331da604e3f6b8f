package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall"
)

type settings struct {
	addr       string
	redisAddr  string   // empty for none
	vendors    []vendor // empty for the simulated provider
	tenants    tenants
	monthlyCap float64 // seawall.Off for none
}

type vendor struct {
	name            string // the prefix of its variables and Redis keys
	url, key, model string
	protocol        seawall.Protocol
	price           *seawall.Price
}

func readSettings() (settings, error) {
	s := settings{addr: cmp.Or(os.Getenv("ADDR"), "localhost:8000"), redisAddr: os.Getenv("REDIS_ADDR"), monthlyCap: seawall.Off}
	var err error
	s.tenants, err = parseTenants(os.Getenv("TENANTS"))
	if err != nil {
		return s, err
	}
	if text := os.Getenv("MONTHLY_CAP"); text != "" {
		s.monthlyCap, err = parseAmount(text)
		if err != nil {
			return s, fmt.Errorf("MONTHLY_CAP is %q; give an amount such as 20", text)
		}
	}

	for _, name := range []string{"PRIMARY", "SECOND"} {
		v, err := readVendor(name)
		switch {
		case err != nil:
			return s, err
		case v == vendor{name: name}: // none of its variables is set
			continue
		case v.price == nil && s.monthlyCap != seawall.Off:
			return s, fmt.Errorf("MONTHLY_CAP needs %s_PRICE, such as 0.15,0.60", name)
		}
		s.vendors = append(s.vendors, v)
		s.redisAddr = cmp.Or(s.redisAddr, "localhost:6379")
	}
	return s, nil
}

func readVendor(name string) (vendor, error) {
	v := vendor{name: name, url: os.Getenv(name + "_URL"), key: os.Getenv(name + "_KEY"), model: os.Getenv(name + "_MODEL")}
	switch protocol := os.Getenv(name + "_PROTOCOL"); protocol {
	case "", "chat":
	case "responses":
		v.protocol = seawall.OpenAIResponses
	case "anthropic":
		v.protocol = seawall.AnthropicMessages
	default:
		return v, fmt.Errorf("%s_PROTOCOL is %q; give chat, responses or anthropic", name, protocol)
	}

	if text := os.Getenv(name + "_PRICE"); text != "" {
		inputText, outputText, _ := strings.Cut(text, ",")
		input, inputErr := parseAmount(inputText)
		output, outputErr := parseAmount(outputText)
		if inputErr != nil || outputErr != nil {
			return v, fmt.Errorf("%s_PRICE is %q; give the prices of a million input and output tokens, such as 0.15,0.60", name, text)
		}
		v.price = &seawall.Price{Input: input, Output: output}
	}
	return v, nil
}

func parseAmount(text string) (float64, error) {
	amount, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err == nil && amount >= 0 {
		return amount, nil
	}
	return 0, errors.New("not an amount of money")
}
