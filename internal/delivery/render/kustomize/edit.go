package kustomize

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
)

// keep, as a part of an image override, keeps the part that the kustomization has.
const keep = "*"

func (o Options) edit(k *types.Kustomization) (err error) {
	k.NamePrefix = cmp.Or(o.NamePrefix, k.NamePrefix)
	k.NameSuffix = cmp.Or(o.NameSuffix, k.NameSuffix)
	k.Namespace = cmp.Or(o.Namespace, k.Namespace)
	for _, override := range o.Images {
		if k.Images, err = setImage(k.Images, override); err != nil {
			return err
		}
	}
	for _, replicas := range o.Replicas {
		k.Replicas = slices.DeleteFunc(k.Replicas, func(r types.Replica) bool { return r.Name == replicas.Name })
		k.Replicas = append(k.Replicas, types.Replica(replicas))
	}
	for _, component := range o.Components {
		if !slices.Contains(k.Components, component) {
			k.Components = append(k.Components, component)
		}
	}
	for _, patch := range o.Patches {
		converted, err := patch.convert()
		if err != nil {
			return err
		}
		k.Patches = append(k.Patches, converted)
	}
	//nolint:staticcheck // Deprecated, but it is what `kustomize edit add label` writes, and where a clash is looked for.
	if k.CommonLabels, err = add("label", k.CommonLabels, o.CommonLabels, o.ForceCommonLabels); err != nil {
		return err
	}
	k.CommonAnnotations, err = add("annotation", k.CommonAnnotations, o.CommonAnnotations, o.ForceCommonAnnotations)
	return err
}

func (p Patch) convert() (types.Patch, error) {
	converted := types.Patch{Path: p.Path, Patch: p.Patch, Options: &types.PatchArgs{}}
	for option, on := range p.Options {
		switch option {
		case "allowNameChange":
			converted.Options.AllowNameChange = on
		case "allowKindChange":
			converted.Options.AllowKindChange = on
		default:
			return converted, fmt.Errorf("the patch option %q is neither allowNameChange nor allowKindChange", option)
		}
	}
	if t := p.Target; t != nil {
		converted.Target = &types.Selector{
			ResId:         resid.ResId{Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace},
			LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
		}
	}
	return converted, nil
}

func add(what string, existing, more map[string]string, force bool) (map[string]string, error) {
	for _, key := range slices.Sorted(maps.Keys(more)) {
		if _, taken := existing[key]; taken && !force {
			return nil, fmt.Errorf("it already has the common %s %s; remove one of the two, or force it", what, key)
		}
		if existing == nil {
			existing = map[string]string{}
		}
		existing[key] = more[key]
	}
	return existing, nil
}

func setImage(images []types.Image, override string) ([]types.Image, error) {
	image, err := parseImage(override)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(images, func(other types.Image) bool { return other.Name == image.Name })
	if i < 0 {
		i, images = len(images), append(images, types.Image{})
	}
	if image.NewName == keep {
		image.NewName = images[i].NewName
	}
	if image.NewTag == keep {
		image.NewTag = images[i].NewTag
	}
	if image.Digest == keep {
		image.Digest = images[i].Digest
	}
	images[i] = image
	return images, nil
}

func parseImage(override string) (types.Image, error) {
	var image types.Image
	old, name, renames := strings.Cut(override, "=")
	if !renames {
		name = override
	}
	name, image.Digest, _ = strings.Cut(name, "@")
	// A colon before the last slash is a registry's port.
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, image.NewTag = name[:colon], name[colon+1:]
	}
	image.Name = name
	if renames {
		image.Name, image.NewName = old, name
	}
	if name == "" || image.Name == "" || image == (types.Image{Name: image.Name}) {
		return image, fmt.Errorf("the image override %q must be name:tag, name@digest or old=new", override)
	}
	return image, nil
}
