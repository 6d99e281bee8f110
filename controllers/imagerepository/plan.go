package imagerepository

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/images/readiness"
)

const (
	// MinInterval is the shortest interval. A shorter one is raised to it.
	MinInterval     = 5 * time.Second
	defaultInterval = time.Minute
	minTimeout      = time.Second
	// maxExclusions is in the schema of v1beta2, but not in that of v1beta1.
	maxExclusions = 25
)

// plan is a spec that has been checked, with its defaults and limits applied.
type plan struct {
	image             images.Image
	interval, timeout time.Duration
	exclusions        []string
	exclude           []*regexp.Regexp
	// notes tell the tenant where the spec is not followed to the letter.
	notes []string
}

// newPlan returns a plan, or the reason why the spec is stalled.
func newPlan(spec imagev1.ImageRepositorySpec) (plan, *readiness.Outcome) {
	var p plan
	var err error
	if p.image, err = images.ParseImage(spec.Image); err != nil {
		return p, new(readiness.Stall(imagev1.ReasonImageURLInvalid, "spec.image is invalid: %v", err))
	}
	if err = p.setTimes(spec); err == nil {
		err = p.setExclusions(spec.ExclusionList)
	}
	if err != nil {
		return p, new(readiness.Stall(imagev1.ReasonInvalidSpec, "%v", err))
	}
	if wantsCloudIdentity(spec) {
		if spec.SecretRef == nil && spec.ServiceAccountName == "" {
			return p, new(readiness.Stall(imagev1.ReasonAuthenticationFailed, "%v", cloudIdentityRefusal(spec)))
		}
		p.note("spec.provider %s has no effect, since the service's cloud identity is never lent", spec.Provider)
	}
	return p, nil
}

func (p *plan) setTimes(spec imagev1.ImageRepositorySpec) (err error) {
	if p.interval, err = duration("spec.interval", spec.Interval, defaultInterval); err != nil {
		return err
	}
	if p.interval < MinInterval {
		p.interval = MinInterval
		p.note("spec.interval is raised to the shortest interval, %s", MinInterval)
	}
	if p.timeout, err = duration("spec.timeout", spec.Timeout, min(p.interval, images.MaxTimeout)); err != nil {
		return err
	}
	if p.timeout > images.MaxTimeout {
		p.note("spec.timeout is lowered to the longest timeout, %s", images.MaxTimeout)
	}
	p.timeout = min(max(p.timeout, minTimeout), images.MaxTimeout)
	return nil
}

func duration(field string, value imagev1.Duration, absent time.Duration) (time.Duration, error) {
	if value == "" {
		return absent, nil
	}
	parsed, err := time.ParseDuration(string(value))
	if err != nil {
		return 0, fmt.Errorf("%s is invalid: %.40q is not a duration of under 290 years", field, value)
	}
	return parsed, nil
}

func (p *plan) setExclusions(patterns []string) error {
	if len(patterns) > maxExclusions {
		return fmt.Errorf("spec.exclusionList has more than the limit of %d patterns", maxExclusions)
	}
	if p.exclusions = patterns; len(patterns) == 0 {
		p.exclusions = []string{imagev1.DefaultExclusion}
	}
	for i, pattern := range p.exclusions {
		compiled, err := images.CompilePattern(pattern)
		if err != nil {
			return fmt.Errorf("spec.exclusionList[%d] is invalid: %w", i, err)
		}
		p.exclude = append(p.exclude, compiled)
	}
	return nil
}

func (p *plan) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

func (p *plan) success(tagCount int) readiness.Outcome {
	found := fmt.Sprintf("successful scan: found %d tags", tagCount)
	return readiness.Success("%s", strings.Join(append([]string{found}, p.notes...), "; "))
}

func wantsCloudIdentity(spec imagev1.ImageRepositorySpec) bool {
	return spec.Provider != "" && spec.Provider != imagev1.ProviderGeneric
}

func cloudIdentityRefusal(spec imagev1.ImageRepositorySpec) error {
	return unusable("spec.provider %s asks for the service's own cloud identity, which is never lent to a workspace; "+
		"name a Secret with your credentials in spec.secretRef", spec.Provider)
}
