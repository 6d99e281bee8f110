// Package bundle finds the bundles in a checkout, and reads and checks their fleet.yaml files.
// A repository is a stranger's input: nothing outside it is read, and all reading is bounded.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/rollout"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
)

// Bundle is one directory, and what its fleet.yaml and the GitRepo say of it.
type Bundle struct {
	Name string
	// Dir and File, which holds the options, are counted from the root. File is empty if there is none.
	Dir, File string
	Labels    map[string]string
	// Settings have the GitRepo's overrides applied, and valuesFiles read into values.
	// Their Targets are all the customizations, each with a name.
	Settings v1alpha1.BundleSettings
	// Chosen picks the clusters.
	Chosen     []v1alpha1.GitTarget
	ImageScans []v1alpha1.ImageScanYAML
	// Digest covers every file that rendering can read. File is not one: its effect is in the Settings.
	Digest string

	// Mistakes make the bundle unusable. Only Dir and File can then be relied on, and what is deployed must stay.
	Mistakes Mistakes
	// Warnings are things that are valid, but seldom meant. The first bundle also has those about the GitRepo.
	Warnings Mistakes
}

// Read returns a GitRepo's bundles in the order of their directories. A mistake in one
// does not keep the others from being read. An error means that nothing is known of any.
func Read(checkoutDir string, repo *v1alpha1.GitRepo) ([]Bundle, error) {
	repoReport := newReport("")
	if repoReport.checkRepo(&repo.Spec); len(repoReport.mistakes) > 0 {
		return nil, repoReport.mistakes
	}
	c, err := open(checkoutDir)
	if err != nil {
		return nil, err
	}
	defer c.close()
	places, warnings, err := c.find(&repo.Spec)
	if err != nil {
		return nil, err
	}
	if len(places) == 0 {
		return nil, errors.New("no fleet.yaml or manifests were found; check the GitRepo's paths, and its branch or revision")
	}
	bundles := make([]Bundle, len(places))
	reports := make([]*report, len(places))
	for i, p := range places {
		bundles[i], reports[i] = c.readBundle(p, repo)
		if err := c.exhausted(); err != nil {
			return nil, err
		}
	}
	checkTogether(bundles, reports)
	for i, r := range reports {
		slices.SortStableFunc(r.mistakes, func(a, b Mistake) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
		bundles[i].Mistakes, bundles[i].Warnings = r.mistakes, r.warnings
	}
	bundles[0].Warnings = slices.Concat(warnings, repoReport.warnings, bundles[0].Warnings)
	return bundles, nil
}

func (c *checkout) readBundle(p place, repo *v1alpha1.GitRepo) (Bundle, *report) {
	b := Bundle{Name: Name(path.Join(repo.Name, p.stem)), Dir: p.dir, File: p.file}
	r := newReport(cmp.Or(p.file, p.dir))
	// Only these lines are needed later, and all of them would be many for a large repository.
	defer func() { r.lines = map[string]int{"name": r.lines["name"], "dependsOn": r.lines["dependsOn"]} }()

	var file v1alpha1.FleetYAML
	if p.file != "" {
		c.decodeFile(p.file, r, &file)
		if twin := path.Join(p.dir, "fleet.yml"); p.file == path.Join(p.dir, "fleet.yaml") && c.exists(twin) {
			r.warnings.add(Mistake{File: twin, Message: "is not read, since there is a fleet.yaml beside it"})
		}
	}
	b.Name = cmp.Or(file.Name, b.Name)
	// A field that could not be read is empty, and checking it would only report it again.
	if len(r.mistakes) == 0 {
		r.checkFile(&file)
	}
	if len(r.mistakes) > 0 {
		return b, r
	}
	content, err := c.content(p.dir)
	if err != nil {
		r.mistakes.add(Mistake{File: r.file, Message: err.Error()})
		return b, r
	}
	roots := c.resolve(p.dir, content, &file, r)
	if b.Digest, err = c.digest(&b, content, roots); err != nil {
		r.mistakes.add(Mistake{File: r.file, Message: err.Error()})
	}
	b.Labels, b.ImageScans = file.Labels, file.ImageScans
	b.Settings, b.Chosen = settle(&file, repo.Spec.DeepCopy())
	r.checkSize(&b.Settings)
	r.atMost("targetCustomizations", len(b.Settings.Targets), MaxEntries)
	return b, r
}

func (c *checkout) decodeFile(name string, r *report, into any) {
	data, err := c.read(name)
	if err != nil {
		r.fail("", "%v", err)
		return
	}
	c.parsed += int64(r.decode(data, into))
}

// settle joins a file to its GitRepo, whose word is final.
func settle(file *v1alpha1.FleetYAML, repo *v1alpha1.GitRepoSpec) (v1alpha1.BundleSettings, []v1alpha1.GitTarget) {
	s := file.BundleSettings
	s.Targets = slices.Concat(s.Targets, file.TargetCustomizations)
	s.Paused = s.Paused || repo.Paused
	s.KeepResources = s.KeepResources || repo.KeepResources
	s.DeleteNamespace = s.DeleteNamespace || repo.DeleteNamespace
	s.ForceSyncGeneration += repo.ForceSyncGeneration
	overrule := func(options *v1alpha1.BundleDeploymentOptions) {
		options.TargetNamespace = cmp.Or(repo.TargetNamespace, options.TargetNamespace)
		options.ServiceAccount = cmp.Or(repo.ServiceAccount, options.ServiceAccount)
	}
	overrule(&s.BundleDeploymentOptions)
	if repo.CorrectDrift != nil && repo.CorrectDrift.Enabled {
		s.CorrectDrift = repo.CorrectDrift
	}
	for i := range s.Targets {
		target := &s.Targets[i]
		target.Name = targeting.CustomizationName(s.Targets, i)
		overrule(&target.BundleDeploymentOptions)
		if target.ForceSyncGeneration != 0 {
			target.ForceSyncGeneration += repo.ForceSyncGeneration
		}
	}
	chosen := repo.Targets
	if file.OverrideTargets != nil {
		chosen = file.OverrideTargets
	}
	if len(chosen) == 0 {
		chosen = []v1alpha1.GitTarget{{Name: "default", ClusterCriteria: v1alpha1.ClusterCriteria{ClusterGroup: "default"}}}
	}
	return s, chosen
}

// checkTogether reports the names that are taken twice, and the cycles of dependencies.
func checkTogether(bundles []Bundle, reports []*report) {
	nodes := make([]rollout.Node, len(bundles))
	for i, b := range bundles {
		nodes[i] = rollout.Node{Name: b.Name, Labels: b.Labels, DependsOn: b.Settings.DependsOn}
	}
	cycles := rollout.Cycles(nodes)
	for i, b := range bundles {
		for j, other := range bundles {
			if i != j && other.Name == b.Name {
				reports[i].fail("name", "the bundle of %s is called %q too; give one of them another name", reports[j].file, b.Name)
				break
			}
		}
		if cycle := cycles[b.Name]; cycle != nil {
			reports[i].fail("dependsOn", "%s", CycleMessage(cycle))
		}
	}
}

// CycleMessage words one of the results of rollout.Cycles.
func CycleMessage(cycle []string) string {
	return fmt.Sprintf("the dependencies form a cycle, %s; remove one of them", strings.Join(cycle, " -> "))
}
