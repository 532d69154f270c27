package niceeval

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"niceeval.invalid/sdk/internal/pb"
)

// Usage is what some work cost. A nil field is unknown, which differs from zero. The four token
// counts are disjoint: input excludes cached tokens, and output includes reasoning.
type Usage struct {
	// Model is empty for the experiment's model.
	Model            string
	InputTokens      *int
	OutputTokens     *int
	CacheReadTokens  *int
	CacheWriteTokens *int
	// CacheWrite1hTokens is the part of CacheWriteTokens that is kept for an hour.
	CacheWrite1hTokens *int
	Requests           *int
	// CostUSD is a cost that the provider reported. It wins over any price table, for this report
	// alone. With Requests of 0, or with no counts at all, it is the model's total for the turn.
	CostUSD *float64
}

// plus returns the totals with usage added to its model's entry. The old list is left as it was,
// since it may be on its way to the runner.
func plus(totals []*pb.Usage, usage Usage) ([]*pb.Usage, error) {
	total := repaired(&pb.Usage{Model: usage.Model})
	totals = slices.Clone(totals)
	if i := slices.IndexFunc(totals, func(u *pb.Usage) bool { return u.Model == total.Model }); i >= 0 {
		total = proto.CloneOf(totals[i])
		totals[i] = total
	} else {
		totals = append(totals, total)
	}
	return totals, errors.Join(
		add(&total.InputTokens, usage.InputTokens, "InputTokens", math.MaxInt64),
		add(&total.OutputTokens, usage.OutputTokens, "OutputTokens", math.MaxInt64),
		add(&total.CacheReadTokens, usage.CacheReadTokens, "CacheReadTokens", math.MaxInt64),
		add(&total.CacheWriteTokens, usage.CacheWriteTokens, "CacheWriteTokens", math.MaxInt64),
		add(&total.CacheWrite_1HTokens, usage.CacheWrite1hTokens, "CacheWrite1hTokens", math.MaxInt64),
		add(&total.Requests, usage.Requests, "Requests", math.MaxInt32),
		add(&total.CostUsd, usage.CostUSD, "CostUSD", math.MaxFloat64),
	)
}

func add[T int32 | int64 | float64, A int | float64](total **T, amount *A, name string, limit T) error {
	if amount == nil {
		return nil
	}
	var sum T
	if *total != nil {
		sum = **total
	}
	if *amount < 0 {
		return fmt.Errorf("cannot report usage: %s is %v, and must not be negative", name, *amount)
	}
	// The second test also catches NaN, and an amount that does not survive the conversion.
	if T(*amount) > limit-sum || A(T(*amount)) != *amount {
		return fmt.Errorf("cannot report usage: %s is %v, which is out of range", name, *amount)
	}
	*total = new(sum + T(*amount))
	return nil
}
