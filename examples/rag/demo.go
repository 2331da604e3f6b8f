package main

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/seawalltest"
)

var faq = []rag.Document{
	entry("returns", "en", "Returns", "You can return any unused item within 30 days of delivery. Print a label from your order page; return postage is free."),
	entry("refunds", "en", "Refunds", "We refund your original payment method within five working days of receiving the parcel."),
	entry("shipping", "en", "Shipping and delivery", "Orders ship within one working day and arrive in two to four. Shipping is free on orders over $50, and otherwise costs $5."),
	entry("payment", "en", "Payment", "You can pay by credit card, debit card or bank transfer. An invoice is emailed when the order ships."),
	entry("warranty", "en", "Warranty", "Electrical goods have a two-year warranty. We repair or replace anything that breaks in normal use."),
	entry("contact", "en", "Contact and opening hours", "Customer service answers by chat from 9:00 to 18:00, Monday to Friday."),
	entry("returns-zh", "zh", "退货政策", "未使用的商品可在签收后30天内申请退货。请在订单页面打印退货单，寄回免费。"),
	entry("refunds-zh", "zh", "退款", "我们收到包裹后，会在五个工作日内原路退款。"),
	entry("shipping-zh", "zh", "配送与运费", "订单在一个工作日内发货，快递二至四天送达。满99元包邮，否则运费为10元。"),
	entry("payment-zh", "zh", "支付与发票", "支持信用卡、借记卡和银行转账付款。发货时，电子发票会发送到您的邮箱。"),
	entry("warranty-zh", "zh", "保修", "电器保修两年。正常使用中损坏的，免费维修或换货。"),
	entry("contact-zh", "zh", "联系客服", "在线客服的服务时间为周一至周五9:00至18:00。"),
}

func entry(id, lang, title, text string) rag.Document {
	return rag.Document{ID: id, Title: title, Text: text, Metadata: map[string]string{"lang": lang}}
}

const simulatedChat, simulatedEmbed = "simulated-chat", "simulated-embedding"

// simulate starts a provider that answers by quoting the first source.
func simulate() *seawalltest.Server {
	return seawalltest.NewServer(seawalltest.Options{Keep: -1, Answer: func(r seawalltest.Request) seawalltest.Reply {
		if r.Model == simulatedEmbed {
			return seawalltest.Reply{}
		}
		_, quote, _ := strings.Cut(r.Prompt, ">\n")
		quote, _, _ = strings.Cut(quote, "\n</source>")
		return seawalltest.Reply{Text: "(simulated) " + quote + " [1]", Delay: 50 * time.Millisecond, ChunkDelay: 5 * time.Millisecond}
	}})
}

// A fault is the provider's, or a retriever to use in place of the store.
type fault struct {
	effect string
	seawalltest.Fault
	retriever rag.Retriever
}

var faults = map[string]fault{
	"slow-model":     {"the outcome is excerpt, after 10 s", seawalltest.Fault{Rate: 1, Model: simulatedChat, Break: seawalltest.Stall}, nil},
	"failed-model":   {"the outcome is excerpt", seawalltest.Fault{Rate: 1, Model: simulatedChat, Status: http.StatusServiceUnavailable}, nil},
	"cut-stream":     {"a stream breaks midway and ends with an excerpt", seawalltest.Fault{Rate: 1, Model: simulatedChat, Break: seawalltest.Cut}, nil},
	"slow-embedding": {"answers come from keywords alone, marked partial", seawalltest.Fault{Rate: 1, Model: simulatedEmbed, Break: seawalltest.Stall}, nil},
	"slow-retrieval": {effect: "the outcome is unavailable, after 500 ms", retriever: rag.RetrieverFunc(func(ctx context.Context, _ rag.Query) ([]rag.Hit, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})},
	"failed-retrieval": {effect: "the outcome is unavailable", retriever: rag.RetrieverFunc(func(context.Context, rag.Query) ([]rag.Hit, error) {
		return nil, errors.New("simulated failure")
	})},
}

func faultNames() string { return strings.Join(slices.Sorted(maps.Keys(faults)), ", ") }
