package imagescan

import (
	"testing"

	"github.com/stretchr/testify/require"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

func TestATagNameMeansOneScan(t *testing.T) {
	each := func(scans ...fleetv1.ImageScanSpec) (bundles []*fleetv1.Bundle) {
		for _, scan := range scans {
			bundles = append(bundles, &fleetv1.Bundle{Spec: fleetv1.BundleSpec{ImageScans: []fleetv1.ImageScanYAML{{ImageScanSpec: scan}}}})
		}
		return bundles
	}
	app := fleetv1.ImageScanSpec{TagName: "app", Image: "team/app"}
	scans, err := collect(each(app, app, fleetv1.ImageScanSpec{TagName: "idle", Suspend: true}))
	require.NoError(t, err)
	require.Equal(t, []fleetv1.ImageScanSpec{app}, scans)

	_, err = collect(each(app, fleetv1.ImageScanSpec{TagName: "app", Image: "team/other"}))
	require.ErrorContains(t, err, `tagName "app"`)
}
