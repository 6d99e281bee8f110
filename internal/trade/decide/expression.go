package decide

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/types"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// costLimit bounds one expression, in CEL's units of about one comparison each.
	costLimit = 20_000
	// stringLimit is the length to which the strings that an expression sees are cut.
	stringLimit = 256
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{cel.CrossTypeNumericComparisons(true), cel.ParserRecursionLimit(50), cel.ASTValidators(cel.ValidateRegexLiterals())}
	for _, name := range []string{"requester", "role", "network", "country", "region"} {
		options = append(options, cel.Variable(name, cel.StringType))
	}
	for _, name := range []string{"cpus", "memory", "disk"} {
		options = append(options, cel.Variable(name, cel.IntType))
	}
	for i, name := range []string{"KiB", "MiB", "GiB", "TiB"} {
		options = append(options, cel.Constant(name, cel.IntType, types.Int(1)<<(10*(i+1))))
	}
	return cel.NewEnv(options...)
})

// Program is a Bidder's compiled expressions.
type Program struct {
	rules []cel.Program
	price cel.Program
}

// Compile checks a Bidder's rules and price. Its error names the expression at fault.
func Compile(spec api.BidderSpec) (*Program, error) {
	var p Program
	for _, rule := range spec.Rules {
		program, err := compile(rule.Expression, cel.BoolType)
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", rule.Name, err)
		}
		p.rules = append(p.rules, program)
	}
	if x402 := spec.Pricing.X402; x402 != nil && x402.CostExpression != "" {
		var err error
		if p.price, err = compile(x402.CostExpression, cel.IntType); err != nil {
			return nil, fmt.Errorf("spec.pricing.x402.costExpression: %w", err)
		}
	}
	return &p, nil
}

func compile(expression string, result *cel.Type) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1,
			strings.TrimSuffix(first.Message, " (in container '')"))
	}
	if !ast.OutputType().IsExactType(result) {
		return nil, fmt.Errorf("it must give %s, not %s", result, ast.OutputType())
	}
	cost, err := env.EstimateCost(ast, boundedInput{})
	if err != nil {
		return nil, err
	}
	if cost.Max > costLimit {
		return nil, fmt.Errorf("it could cost %d steps, and the limit is %d: use fewer nested loops or shorter lists", cost.Max, costLimit)
	}
	return env.Program(ast, cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100))
}

// boundedInput tells the cost estimate how long the variables can be.
type boundedInput struct{}

func (boundedInput) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: stringLimit}
}

func (boundedInput) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}

func evaluate[T bool | int64](ctx context.Context, program cel.Program, rfp *RFP) (T, error) {
	var country, region string
	if location := rfp.VM.Location; location != nil {
		country, region = location.Country, location.Region
	}
	value, _, err := program.ContextEval(ctx, map[string]any{
		"requester": rfp.Record.Repo(),
		"cpus":      rfp.Resources.CPUs,
		"memory":    rfp.Resources.MemoryBytes,
		"disk":      rfp.Resources.DiskBytes,
		"role":      text.Clean(rfp.VM.Role, stringLimit),
		"network":   text.Clean(rfp.VM.Network, stringLimit),
		"country":   text.Clean(country, stringLimit),
		"region":    text.Clean(region, stringLimit),
	})
	var result T
	if err == nil {
		result, _ = value.Value().(T)
	}
	return result, err
}
